// A field on a surface, drawn pixel by pixel with a depth buffer.

const VIEW = { width: 560, height: 480 }, LEVELS = 255;
const SEQUENTIAL = [[20, 30, 80], [40, 95, 140], [45, 160, 140], [150, 210, 95], [250, 240, 130]];
const DIVERGING = [[25, 70, 150], [105, 165, 210], [238, 236, 232], [235, 140, 100], [165, 20, 40]];

function decoded(text, Type) {
  return new Type(Uint8Array.from(atob(text), letter => letter.charCodeAt(0)).buffer);
}

function unpacked({ low, high, levels }) {
  return { low, high, values: Float64Array.from(decoded(levels, Uint8Array), level => low + level / (LEVELS - 1) * (high - low)) };
}

function palette(stops) {
  return Array.from({ length: LEVELS }, (_, level) => {
    const at = (level / (LEVELS - 1)) * (stops.length - 1), stop = Math.min(Math.floor(at), stops.length - 2);
    return stops[stop].map((part, i) => part + (at - stop) * (stops[stop + 1][i] - part));
  });
}

function colourBar(field, stops) {
  const gradient = `linear-gradient(to right, ${stops.map(colour => `rgb(${colour})`)})`;
  const digit = 10 ** Math.floor(Math.log10(field.high - field.low || 1) - 2);
  const numbers = [field.low, (field.low + field.high) / 2, field.high].map(number => digit * Math.round(number / digit) || 0);
  return html("div", { class: "bar" }, html("i", { style: `background:${gradient}` }),
    html("div", {}, ...numbers.map(number => html("span", {}, spelled(number)))));
}

class Surface {
  constructor(scene) {
    this.vertices = decoded(scene.vertices, Int16Array);
    this.faces = decoded(scene.faces, scene.indexBytes === 2 ? Uint16Array : Uint32Array);
    [this.turn, this.tilt] = scene.flat ? [0, 0] : [-0.5, 0.85];
    // As large as the first view allows.
    this.zoom = 1;
    const reach = ([x, y]) => Math.max(Math.abs(2 * x / VIEW.width - 1), Math.abs(2 * y / VIEW.height - 1));
    this.zoom = 0.92 / this.projected().reduce((most, point) => Math.max(most, reach(point)), 1e-9);
  }

  // Each vertex's column, row and nearness, in pixels.
  projected() {
    const { vertices, turn, tilt } = this, scale = this.zoom / 32767, points = [];
    for (let i = 0; i < vertices.length; i += 3) {
      const x = scale * vertices[i], y = scale * vertices[i + 1], z = scale * vertices[i + 2];
      const across = x * Math.cos(turn) - y * Math.sin(turn), away = x * Math.sin(turn) + y * Math.cos(turn);
      const up = away * Math.cos(tilt) + z * Math.sin(tilt), near = z * Math.cos(tilt) - away * Math.sin(tilt);
      points.push([VIEW.width / 2 + across, VIEW.height / 2 - up, near]);
    }
    return points;
  }

  // What each pixel sees: three vertices, their weights, and the light. It is kept until the view turns.
  rasterised() {
    const { width, height } = VIEW, count = width * height, points = this.projected();
    const depths = new Float32Array(count).fill(-Infinity), light = new Float32Array(count);
    const corners = new Uint32Array(3 * count), weights = new Float32Array(2 * count);
    const painter = ([a, b, c]) => (x, y, near, s, t, brightness) => {
      const pixel = y * width + x;
      if (x < 0 || x >= width || y < 0 || y >= height || near < depths[pixel]) return;
      depths[pixel] = near, light[pixel] = brightness;
      corners[3 * pixel] = a, corners[3 * pixel + 1] = b, corners[3 * pixel + 2] = c;
      weights[2 * pixel] = s, weights[2 * pixel + 1] = t;
    };
    for (let i = 0; i < this.faces.length; i += 3) {
      const face = [...this.faces.subarray(i, i + 3)];
      paintTriangle(face.map(v => points[v]), painter(face));
    }
    if (!this.faces.length) {
      const radius = Math.min(Math.max(0.55 * height / Math.sqrt(points.length), 1.5), 9);
      points.forEach((point, v) => paintDisc(point, radius, painter([v, v, v])));
    }
    return { corners, weights, light };
  }

  draw(canvas, { low, high, values }, frame, stops) {
    const { corners, weights, light } = (this.raster ??= this.rasterised()), count = this.vertices.length / 3;
    const levels = values.subarray(frame * count, (frame + 1) * count)
      .map(value => (LEVELS - 1) * (high > low ? Math.min(Math.max((value - low) / (high - low), 0), 1) : 0.5) || 0);
    const image = new ImageData(VIEW.width, VIEW.height), pixels = image.data, colours = palette(stops);
    for (let pixel = 0; pixel < light.length; pixel++) {
      if (!light[pixel]) continue;
      const s = weights[2 * pixel], t = weights[2 * pixel + 1];
      const level = (1 - s - t) * levels[corners[3 * pixel]] + s * levels[corners[3 * pixel + 1]] + t * levels[corners[3 * pixel + 2]];
      const colour = colours[Math.round(level)];
      for (let part = 0; part < 3; part++) pixels[4 * pixel + part] = colour[part] * light[pixel];
      pixels[4 * pixel + 3] = 255;
    }
    canvas.getContext("2d", { willReadFrequently: false }).putImageData(image, 0, 0);
  }
}

function paintTriangle([a, b, c], paint) {
  const u = b.map((part, i) => part - a[i]), v = c.map((part, i) => part - a[i]);
  const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
  if (Math.abs(normal[2]) < 1e-9) return;
  const light = 0.7 + 0.3 * Math.abs(normal[2]) / Math.hypot(...normal);
  const span = (i, size) => [
    Math.max(Math.ceil(Math.min(a[i], b[i], c[i])), 0), Math.min(Math.max(a[i], b[i], c[i]), size),
  ];
  const [left, right] = span(0, VIEW.width), [top, bottom] = span(1, VIEW.height);
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      const s = ((x - a[0]) * v[1] - (y - a[1]) * v[0]) / normal[2];
      const t = ((y - a[1]) * u[0] - (x - a[0]) * u[1]) / normal[2];
      if (s < -1e-6 || t < -1e-6 || s + t > 1 + 1e-6) continue;
      paint(x, y, a[2] + s * u[2] + t * v[2], s, t, light);
    }
  }
}

// As a ball, so that where discs overlap, each pixel shows the nearest point.
function paintDisc([column, row, near], radius, paint) {
  for (let y = Math.ceil(row - radius); y <= row + radius; y++) {
    for (let x = Math.ceil(column - radius); x <= column + radius; x++) {
      const distance = Math.hypot(x - column, y - row);
      if (distance <= radius) paint(x, y, near - distance, 0, 0, 1);
    }
  }
}

function makeTurnable(canvas, surface, redraw) {
  let last = null;
  canvas.addEventListener("pointerdown", event => {
    last = event;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("lostpointercapture", () => (last = null));
  canvas.addEventListener("pointermove", event => {
    if (!last) return;
    surface.turn += (event.clientX - last.clientX) / 100;
    surface.tilt -= (event.clientY - last.clientY) / 100;
    surface.raster = null;
    last = event;
    redraw();
  });
}
