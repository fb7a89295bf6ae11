// A worker's timer keeps time in a hidden tab, whose own timers run once a minute.
setInterval(() => postMessage(null), 1000);
