// A field on a surface, drawn pixel by pixel with a depth buffer.

const VIEW = { width: 720, height: 520 }, LEVELS = 255;
const SEQUENTIAL = [[20, 30, 80], [40, 95, 140], [45, 160, 140], [150, 210, 95], [250, 240, 130]];
const DIVERGING = [[25, 70, 150], [105, 165, 210], [238, 236, 232], [235, 140, 100], [165, 20, 40]];

function decoded(text, Type) {
  return new Type(Uint8Array.from(atob(text), letter => letter.charCodeAt(0)).buffer);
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
  const numbers = [field.low, digit * Math.round((field.low + field.high) / 2 / digit) || 0, field.high];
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

  draw(canvas, field, stops) {
    const { width, height } = VIEW, image = new ImageData(width, height), pixels = image.data;
    const depths = new Float32Array(width * height).fill(-Infinity);
    const points = this.projected(), levels = decoded(field.levels, Uint8Array), colours = palette(stops);
    const paint = (x, y, near, level, light) => {
      const pixel = y * width + x;
      if (x < 0 || x >= width || y < 0 || y >= height || near < depths[pixel]) return;
      depths[pixel] = near;
      const colour = colours[Math.round(level)];
      for (let part = 0; part < 3; part++) pixels[4 * pixel + part] = colour[part] * light;
      pixels[4 * pixel + 3] = 255;
    };
    for (let i = 0; i < this.faces.length; i += 3) {
      const corners = [...this.faces.subarray(i, i + 3)];
      paintTriangle(corners.map(v => points[v]), corners.map(v => levels[v]), paint);
    }
    if (!this.faces.length) {
      const radius = Math.min(Math.max(0.55 * height / Math.sqrt(points.length), 1.5), 9);
      points.forEach((point, v) => paintDisc(point, radius, levels[v], paint));
    }
    canvas.getContext("2d", { willReadFrequently: false }).putImageData(image, 0, 0);
  }
}

function paintTriangle([a, b, c], levels, paint) {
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
      paint(x, y, a[2] + s * u[2] + t * v[2], (1 - s - t) * levels[0] + s * levels[1] + t * levels[2], light);
    }
  }
}

// As a ball, so that where discs overlap, each pixel shows the nearest point.
function paintDisc([column, row, near], radius, level, paint) {
  for (let y = Math.ceil(row - radius); y <= row + radius; y++) {
    for (let x = Math.ceil(column - radius); x <= column + radius; x++) {
      const distance = Math.hypot(x - column, y - row);
      if (distance <= radius) paint(x, y, near - distance, level, 1);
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
    last = event;
    redraw();
  });
}
