"""The process that we run in: BLAS threads, forking, spare cores and the allocator."""
