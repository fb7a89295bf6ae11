const DOT_RADIUS = 4;  // pixels
const TIMER_STEP = 0.02;  // seconds

// Only one player plays at a time. This holds for every <audio> on the page, in any section.
document.addEventListener("play", event => {
  for (const audio of document.querySelectorAll("audio")) {
    if (audio !== event.target) audio.pause();
  }
}, { capture: true });

for (const source of document.querySelectorAll(".source")) connectCalendars(source);
for (const list of document.querySelectorAll(".card .highlights")) {
  const audio = list.previousElementSibling.closest("audio");
  listHighlights(list, JSON.parse(list.dataset.lines), audio && (part => play(audio, part)));
}

// Play all of a player's audio, or only a part of it: [start, end] in seconds.
function play(audio, [start, end] = [0, Infinity]) {
  audio.currentTime = start;
  audio.play().catch(() => {});  // a failure to load is reported by the error event
  // The event `timeupdate` is too rare for this: the next highlight would be heard.
  clearInterval(audio.timer);
  audio.timer = setInterval(() => {
    if (audio.currentTime >= end - TIMER_STEP) audio.pause();
    if (audio.paused) clearInterval(audio.timer);
  }, 1000 * TIMER_STEP);
}

// Give each highlight a line, with a button that calls `playPart` if there is one.
function listHighlights(list, lines, playPart) {
  list.replaceChildren(...lines.map(([time, text, position, length]) => {
    const [item, button, words] = ["li", "button", "bdi"].map(tag => document.createElement(tag));
    button.disabled = position === null || !playPart;
    button.textContent = button.disabled ? time : `▸ ${time}`;
    button.addEventListener("click", () => playPart([position, position + length]));
    words.textContent = text;
    item.append(button, words);
    return item;
  }));
}

// Choosing a square of a source's calendar shows its window, and plays the window's summary. If the
// window is unusual, it plays its highlights instead.
function connectCalendars(source) {
  const windows = JSON.parse(source.querySelector("script.windows").textContent);
  const calendars = [...source.querySelectorAll("svg[data-squares]")].map(readCalendar);
  const panel = source.querySelector(".panel");
  const audio = panel.querySelector("audio");
  let chosen = -1;
  let tracks = {};  // the chosen window's summary and highlights, each as [URL, player's id]
  let untried = [];  // the URLs at which the chosen track may still be found
  let part;  // of that track

  const playNextUrl = () => {
    const url = untried.shift();
    audio.hidden = !url;
    if (url) {
      audio.src = url;
      play(audio, part);
    }
    return Boolean(url);
  };

  const playTrack = (name, wantedPart) => {
    const [url, playerId] = tracks[name] ?? [];
    audio.pause();
    // The archive has the audio at full quality. A mailed page may still hold a copy of it.
    untried = [url, playerId && document.getElementById(playerId).src].filter(Boolean);
    part = wantedPart;
    panel.querySelector(".no-summary").hidden = playNextUrl();
    panel.querySelector(".no-archive").hidden = true;
    for (const button of panel.querySelectorAll(".tracks button")) {
      button.setAttribute("aria-pressed", button.dataset.track === name);
    }
  };

  const choose = index => {
    if (!windows[index]) return;
    chosen = index;
    const [time, facts, isUnusual, summary, highlights, lines] = windows[index];
    tracks = { summary, highlights };
    panel.hidden = false;
    panel.querySelector("h4").textContent = time;
    panel.querySelector(".facts").textContent = facts;
    panel.querySelector(".tracks").hidden = !highlights;
    listHighlights(panel.querySelector(".highlights"), lines, each => playTrack("highlights", each));
    playTrack(isUnusual && highlights ? "highlights" : "summary");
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
  for (const button of panel.querySelectorAll(".tracks button")) {
    button.addEventListener("click", () => playTrack(button.dataset.track));
  }
  for (const button of panel.querySelectorAll("nav button")) {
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
