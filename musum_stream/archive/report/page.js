// Choosing a square of a calendar shows its window, and plays the window's summary.
for (const source of document.querySelectorAll(".source")) {
  const windows = JSON.parse(source.querySelector("script").textContent);
  const panel = source.querySelector(".panel");
  const audio = panel.querySelector("audio");
  const calendars = [...source.querySelectorAll("svg[data-squares]")].map(svg => ({
    svg,
    squares: svg.dataset.squares.split(",").map(Number),
    columns: svg.viewBox.baseVal.width,
    rows: svg.viewBox.baseVal.height,
  }));
  let chosen = -1;

  const showPlayer = (hasSummary, isReachable) => {
    audio.hidden = !hasSummary || !isReachable;
    panel.querySelector(".no-summary").hidden = hasSummary;
    panel.querySelector(".no-archive").hidden = isReachable;
  };

  const choose = index => {
    if (!windows[index]) return;
    chosen = index;
    const [time, facts, url] = windows[index];
    panel.hidden = false;
    panel.querySelector("h4").textContent = time;
    panel.querySelector(".facts").textContent = facts;
    showPlayer(Boolean(url), true);
    audio.pause();
    if (url) {
      audio.src = url;
      audio.play().catch(() => {});  // a failure to load is reported by the error event
    }
    for (const { svg, squares, rows } of calendars) {
      const square = squares.indexOf(index);
      const outline = svg.querySelector(".chosen");
      outline.setAttribute("x", Math.floor(square / rows));
      outline.setAttribute("y", square % rows);
      outline.setAttribute("width", square < 0 ? 0 : 1);
    }
  };

  audio.addEventListener("error", () => showPlayer(true, false));
  for (const button of panel.querySelectorAll("button")) {
    button.addEventListener("click", () => choose(chosen + Number(button.dataset.step)));
  }
  for (const { svg, squares, columns, rows } of calendars) {
    svg.addEventListener("click", event => {
      const box = svg.getBoundingClientRect();
      const column = Math.floor((event.clientX - box.left) / box.width * columns);
      const row = Math.floor((event.clientY - box.top) / box.height * rows);
      choose(squares[column * rows + row]);
    });
    svg.addEventListener("keydown", event => {
      const step = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -rows, ArrowRight: rows }[event.key];
      if (!step) return;
      event.preventDefault();
      const square = chosen < 0 ? -1 : (step < 0 ? squares.indexOf(chosen) : squares.lastIndexOf(chosen));
      choose(square < 0 ? squares.find(index => index >= 0) : squares[square + step]);
    });
  }
}
