// Charts in SVG, with errors on a logarithmic axis. Each comes with its readout.

const LINE_HEIGHT = 13, NAMED_LINES = 5, NAMED_POINTS = 100, LONGEST_LABEL = 24;

const ruler = html("canvas").getContext("2d");

function labelWidth(text, row) {
  ruler.font = `${row.yours ? "bold" : ""} 11.5px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

// An axis has ticks, and the place of a value between 0 and 1.
function logAxis(values, count = 7) {
  const logs = values.filter(value => value > 0).map(Math.log10);
  const least = logs.reduce((a, b) => Math.min(a, b), logs[0] ?? 0);
  const most = logs.reduce((a, b) => Math.max(a, b), least);
  const margin = Math.max(0.06 * (most - least), 0.2), low = least - margin, high = most + margin;
  const ticks = [], stride = Math.ceil((high - low) / Math.max(count, 1));  // A hidden chart has no room at all.
  const digits = high - low < count / 8 ? [1, 1.5, 2, 3, 5, 7] : high - low < count / 3.2 ? [1, 2, 5] : [1];
  for (let power = Math.floor(low); power < high; power += stride) {
    for (const digit of digits) {
      const log = power + Math.log10(digit);
      if (log >= low && log <= high) ticks.push([10 ** log, spelled(10 ** log)]);
    }
  }
  return { ticks, place: value => Math.max((Math.log10(value) - low) / (high - low), 0) };
}

function chartFrame(width, height, x, y, titles, right = 12) {
  const left = 58, top = 8, bottom = height - 46;
  const frame = {
    left, top, bottom, right: width - right,
    x: value => left + x.place(value) * (frame.right - left),
    y: value => bottom - y.place(value) * (bottom - top),
    element: svg("svg", { width: "100%", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${titles.y} against ${titles.x}` }),
  };
  const centred = { "text-anchor": "middle" };
  for (const [value, label] of x.ticks) {
    const at = frame.x(value);
    frame.element.append(svg("path", { class: "grid", d: `M${at} ${top}V${bottom}` }));
    label.split(" ").forEach((word, line) => frame.element.append(
      svg("text", { x: at, y: bottom + 15 + 12 * line, ...centred }, word)));
  }
  for (const [value, label] of y.ticks) {
    frame.element.append(
      svg("path", { class: "grid", d: `M${left} ${frame.y(value)}H${frame.right}` }),
      svg("text", { x: left - 6, y: frame.y(value) + 4, "text-anchor": "end" }, label));
  }
  frame.element.append(
    svg("text", { x: (left + frame.right) / 2, y: height - 4, ...centred }, titles.x),
    svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, ...centred }, titles.y));
  return frame;
}

// A model's colour is its own throughout the page. The golden angle keeps apart the hues of those met in turn.
const colours = new Map();

function colourOf(model) {
  const count = colours.size, hue = 95 + 200 * ((0.72 + 0.618 * count) % 1);  // neither yours nor ours
  if (!colours.has(model)) colours.set(model, `oklch(calc(var(--lightness) + ${0.11 * (count % 2)}) 0.14 ${hue.toFixed()})`);
  return colours.get(model);
}

function series(row, kind) {
  const marks = ["reference", "ours", "yours", "floor"].filter(name => row[name]);
  const group = svg("g", { class: ["series", kind, ...marks, row.oneSeed && "one-seed"].filter(Boolean).join(" "), "data-label": row.label });
  if (!marks.length) group.style.color = colourOf(row.model);
  return group;
}

// From the middle, since a label's end tells it from its namesakes.
function shortened(label, most = LONGEST_LABEL) {
  const level = most < LONGEST_LABEL ? "$1" : "(level $1)";
  const letters = [...label.replace("knows the equation", "+ solver").replace(/\(refinements=(\d+)\)/, level)];
  return (letters.length > most ? [...letters.slice(0, most - 8), "…", ...letters.slice(-7)] : letters).join("");
}

// Gives a label the first of its spots that is free within `bounds`, or leaves it to the readout.
function labeller({ left, right, bottom }, places) {
  const taken = places.map(([x, y]) => [x - 4, y - 4, 8, 8]);
  return (group, row, spots, isForced = row.yours) => {
    const text = row.tag ?? shortened(row.label), length = labelWidth(text, row);
    const isFree = ([x, y]) => x > left && x + length < right && y > 0 && y + 11 < bottom &&
      taken.every(([u, v, w, h]) => x + length + 2 < u || u + w + 2 < x || y + 11 < v || v + h < y);
    const spot = spots(length).find(isFree) ?? (isForced && spots(length)[0]);
    if (!spot) return;
    taken.push([...spot, length, 11]);
    group.append(svg("text", { x: spot[0], y: spot[1] + 9.5 }, text));
  };
}

// The levels that no other beats in both time and error, fastest first.
function workPrecisionCurve(levels) {
  const byTime = [...levels].sort((a, b) => a.x - b.x);
  return byTime.reduce((curve, level) => (curve.at(-1)?.score <= level.score ? curve : [...curve, level]), []);
}

// `points` and `levels` hold a row, its `score`, its `x`, `words` about it and whether it `leads` the race.
// `flats` are lines across the chart.
function scatterChart(width, height, { points, levels, flats, y }, titles) {
  const dots = [...levels, ...points], xs = dots.map(dot => dot.x);
  const x = logAxis([...xs, ...levels.map(level => level.x / 2)], width / 75);
  const frame = chartFrame(width, height, x, y ?? logAxis([...dots, ...flats].map(dot => dot.score)), titles);
  const place = dot => [frame.x(dot.x), frame.y(dot.score)], curve = workPrecisionCurve(levels).map(place);
  const label = labeller({ ...frame, right: width }, dots.map(place)), marks = [];
  if (curve.length) {
    frame.element.append(
      svg("path", { class: "ahead", d: `M${frame.left} ${curve[0][1]}L${curve.join("L")}V${frame.bottom}H${frame.left}Z` }),
      svg("path", { class: "work-precision", d: `M${curve.join("L")}` }));
  }
  const prominence = ({ row, leads }) => 4 * !!row.yours + 2 * !!leads + !!row.reference;
  for (const dot of [...dots].sort((a, b) => prominence(b) - prominence(a) || a.score - b.score)) {
    const group = series(dot.row, "point"), [x, y] = place(dot);
    group.append(svg("circle", { cx: x, cy: y, r: dot.row.yours ? 5 : 3.8 }));
    const spots = length => [[x + 7, y - 6], [x + 4, y - 17], [x - 7 - length, y - 6], [x - length / 2, y - 17], [x - length / 2, y + 6], [x + 4, y + 5]];
    // A level, or a model that beats one, is named on the side away from the curve.
    const isInside = dot.row.tag || curve.some(([u, v]) => u > x && v < y);
    const inside = length => (isInside ? [[x - 6 - length, y + (dot.row.tag ? 2 : -6)]] : []);
    if (marks.length < NAMED_POINTS) label(group, dot.row, length => [...inside(length), ...spots(length)], dot.row.yours || dot.leads);
    marks.push({ ...dot, group, places: [[x, y]] });
  }
  for (const { row, score } of flats) {
    const group = series(row, "flat"), y = frame.y(score);
    group.append(svg("path", { d: `M${frame.left} ${y}H${frame.right}` }));
    label(group, row, length => [-13, 2].flatMap(dy => [[frame.left + 4, y + dy], [frame.right - length, y + dy]]));
    const places = Array.from({ length: 12 }, (_, i) => [frame.left + i * (frame.right - frame.left) / 11, y]);
    marks.unshift({ row, score, group, places, words: `${titles.y} ${spelled(score)}` });
  }
  frame.element.append(...marks.map(mark => mark.group));
  return withReadout(frame.element, marks.sort((a, b) => a.score - b.score));
}

// A line of dots for each task. A strip has a `title`, its `link`, its `points` and perhaps a `floor`.
function stripChart(width, strips, metric) {
  const isNarrow = width < 700, pitch = isNarrow ? 68 : 36, bottom = 22 + pitch * strips.length;
  const left = isNarrow ? 4 : 16 + Math.max(...strips.map(strip => labelWidth(shortened(strip.title, 42), {})));
  const axis = logAxis(strips.flatMap(strip => [strip.floor, ...strip.points.map(point => point.score)]), (width - left) / 70);
  const x = score => left + axis.place(score) * (width - left - 4), marks = [];
  const chart = svg("svg", { width: "100%", viewBox: `0 0 ${width} ${bottom + 36}`, role: "group", "aria-label": `${metric} on each task` });
  for (const [value, label] of axis.ticks) {
    chart.append(svg("path", { class: "grid", d: `M${x(value)} 18V${bottom}` }),
      ...[12, bottom + 14].map(y => svg("text", { x: x(value), y, "text-anchor": "middle" }, label)));
  }
  chart.append(svg("text", { x: (left + width) / 2, y: bottom + 32, "text-anchor": "middle" }, `${metric}: further left is better`));
  strips.forEach(({ title, link, floor, points }, i) => {
    const y = 22 + pitch * (i + 1) - 12, byScore = [...points].sort((a, b) => a.score - b.score);
    const label = labeller({ left, right: width, bottom }, points.map(point => [x(point.score), y]));
    const forAFinger = isNarrow ? [svg("rect", { x: left, y: y - 56, width: width / 2, height: 44, fill: "transparent" })] : [];
    chart.append(svg("path", { class: "grid", d: `M${left} ${y}H${width}` }),
      svg("a", { href: link }, ...forAFinger, svg("text", { class: "title", x: isNarrow ? left : 0, y: isNarrow ? y - 27 : y + 4 }, shortened(title, 42))));
    const add = (row, score, kind, shape) => {
      const group = chart.appendChild(series(row, kind));
      group.append(shape);
      marks.push({ row, group, places: [[x(score), y]], words: `${metric} ${spelled(score)} on ${title}${row.oneSeed ? ", one seed" : ""}` });
      return group;
    };
    if (floor) add({ label: "exact operator", floor: true }, floor, "tick", svg("path", { d: `M${x(floor)} ${y - 7}v17` }));
    const best = byScore.find(({ row }) => !row.reference);
    for (const point of byScore) {
      const { row, score } = point, at = x(score), group = add(row, score, "point", svg("circle", { cx: at, cy: y, r: 4 }));
      if (point === best || row.reference || row.yours || points.length < 8) {
        label(group, row, length => [at - length / 2, at - 4, at + 4 - length].map(start => [start, y - 18]));
      }
    }
  });
  return withReadout(chart, marks);
}

// `lines` hold a row, its `points` and perhaps their `margins`, best first. Those beyond the first few are faint.
function lineChart(width, lines, x, titles) {
  const others = lines.filter(({ row }) => !row.reference && !row.yours).slice(0, NAMED_LINES);
  const named = lines.filter(line => line.row.reference || line.row.yours || others.includes(line)).slice(0, 4 * NAMED_LINES);
  const isNamed = line => named.includes(line), most = width < 480 ? 13 : Math.max(LONGEST_LABEL, Math.floor(width / 30));
  const nameOf = row => (row.label.length > most && row.tag) || shortened(row.label, most);
  const room = 14 + Math.max(...named.map(({ row }) => labelWidth(nameOf(row), row)));
  const y = logAxis(lines.flatMap(line => line.points.map(point => point[1])));
  const frame = chartFrame(width, 340, x, y, titles, room), ends = [], marks = [];
  for (const line of [...lines.filter(line => !isNamed(line)), ...named]) {
    const group = series(line.row, isNamed(line) ? "named" : "faint");
    const places = line.points.map(([u, v]) => [frame.x(u), frame.y(v)]), end = places.at(-1);
    group.append(svg("path", { d: "M" + places.join("L") }));
    line.margins?.forEach((margin, i) => {
      const [u, v] = line.points[i], [low, high] = [Math.max(v - margin, v / 10), v + margin].map(end => Math.max(frame.y(end), frame.top));
      if (margin && isNamed(line)) group.append(svg("path", { class: "margin", d: `M${frame.x(u)} ${low}V${high}` }));
    });
    if (line.isMarked || places.length === 1) group.append(...places.map(([cx, cy]) => svg("circle", { cx, cy, r: 3 })));
    if (line.broken) group.append(svg("text", { x: end[0], y: end[1] + 5, "text-anchor": "middle", "font-size": 17 }, "×"));
    if (isNamed(line)) {
      // A line that ends early is named where it ends.
      const label = nameOf(line.row), x = (end[0] < frame.right - 60 ? end[0] : frame.right) + 12;
      ends.push({ group, end, label, x, y: end[1], right: x + labelWidth(label, line.row) });
    }
    frame.element.append(group);
    marks.push({ ...line, group, places });
  }
  ends.sort((a, b) => a.y - b.y);
  const inLine = (end, others) => others.filter(other => other.x < end.right && end.x < other.right).map(other => other.y);
  ends.forEach((end, i) => (end.y = Math.max(end.y, ...inLine(end, ends.slice(0, i)).map(y => y + LINE_HEIGHT))));
  ends.reverse().forEach((end, i) => (end.y = Math.min(end.y, frame.bottom, ...inLine(end, ends.slice(0, i)).map(y => y - LINE_HEIGHT))));
  for (const { group, end, x, y, label } of ends) {
    group.append(svg("path", { class: "leader", d: `M${end}L${x - 2} ${y}` }), svg("text", { x, y: y + 4 }, label));
  }
  return withReadout(frame.element, marks);
}
