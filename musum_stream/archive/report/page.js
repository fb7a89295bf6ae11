const DOT_RADIUS = 4;  // pixels

// Only one player plays at a time. This holds for every <audio> on the page, in any section.
document.addEventListener("play", event => {
  for (const audio of document.querySelectorAll("audio")) {
    if (audio !== event.target) audio.pause();
  }
}, { capture: true });

for (const source of document.querySelectorAll(".source")) connectCalendars(source);

// Choosing a square of a source's calendar shows its window, and plays the window's summary.
function connectCalendars(source) {
  const windows = JSON.parse(source.querySelector("script.windows").textContent);
  const calendars = [...source.querySelectorAll("svg[data-squares]")].map(readCalendar);
  const panel = source.querySelector(".panel");
  const audio = panel.querySelector("audio");
  let chosen = -1;
  let untried = [];  // the URLs at which the chosen window's summary may still be found

  const playNextUrl = () => {
    const url = untried.shift();
    audio.hidden = !url;
    if (url) {
      audio.src = url;
      audio.play().catch(() => {});  // a failure to load is reported by the error event
    }
    return Boolean(url);
  };

  const choose = index => {
    if (!windows[index]) return;
    chosen = index;
    const [time, facts, url, playerId] = windows[index];
    panel.hidden = false;
    panel.querySelector("h4").textContent = time;
    panel.querySelector(".facts").textContent = facts;
    audio.pause();
    // The archive has the summary at full quality. A mailed page may still hold a copy of it.
    untried = [url, playerId && document.getElementById(playerId).src].filter(Boolean);
    panel.querySelector(".no-summary").hidden = playNextUrl();
    panel.querySelector(".no-archive").hidden = true;
    for (const { svg, squares } of calendars) {
      const square = squareOf(squares, index);
      for (const name of ["x", "y", "width", "height"]) {
        svg.querySelector(".chosen").setAttribute(name, square?.[name] ?? 0);
      }
    }
  };

  audio.addEventListener("error", () => {
    if (!audio.hidden) panel.querySelector(".no-archive").hidden = playNextUrl();
  });
  for (const button of panel.querySelectorAll("button")) {
    button.addEventListener("click", () => choose(chosen + Number(button.dataset.step)));
  }
  for (const { svg, squares } of calendars) {
    svg.addEventListener("click", event => choose(squareAt(svg, squares, event)?.shown));
    svg.addEventListener("keydown", event => {
      if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
      event.preventDefault();
      const square = squareOf(squares, chosen);
      choose((square ? neighbour(squares, square, event.key) : squares[0])?.shown);
    });
  }
}

function readCalendar(svg) {
  const boxes = JSON.parse(svg.dataset.boxes);
  const squares = JSON.parse(svg.dataset.squares).map(([first, shown, last, hasDot], number) => {
    const [x, y, width, height] = boxes[number];
    return { number, first, shown, last, hasDot, x, y, width, height };
  });
  return { svg, squares };
}

function squareOf(squares, index) {
  return squares.find(square => square.first <= index && index <= square.last);
}

// In a year's calendar a dot is wider than its square, so a click on the dot counts first.
function squareAt(svg, squares, { clientX, clientY }) {
  const toScreen = svg.getScreenCTM();
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(toScreen.inverse());
  const pixelsTo = each => Math.hypot(
    (each.x + each.width / 2 - x) * toScreen.a, (each.y + each.height / 2 - y) * toScreen.d);
  const dots = squares.filter(each => each.hasDot && pixelsTo(each) <= DOT_RADIUS);
  return dots.sort((a, b) => pixelsTo(a) - pixelsTo(b))[0] ?? squares.find(
    each => each.x <= x && x <= each.x + each.width && each.y <= y && y <= each.y + each.height);
}

// Up and down go through time. Left and right go to the next column that has any square, and there
// to the square at the nearest height.
function neighbour(squares, from, key) {
  const step = key === "ArrowUp" || key === "ArrowLeft" ? -1 : 1;
  if (key === "ArrowUp" || key === "ArrowDown") return squares[from.number + step];
  const next = step < 0 ? squares.findLast(each => each.x < from.x) : squares.find(each => each.x > from.x);
  const distance = each => Math.abs(each.y + each.height / 2 - from.y - from.height / 2);
  return squares.filter(each => each.x === next?.x).sort((a, b) => distance(a) - distance(b))[0];
}
