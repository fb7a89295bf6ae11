"""Audio from URLs: stations, HLS, RTSP and files on a server."""
