// Draws what page.py packed: first flat colours and depths, then light and shadow from the depths.

const SHAPE_VERTEX = `#version 300 es
layout(location = 0) in vec4 place;   // x, y, z, and a ball's radius
layout(location = 1) in vec4 colour;  // Transparent if hidden.
uniform mat3 camera;
uniform vec3 target;
uniform vec2 screen;
uniform float zoom, ballSize;
flat out vec4 paint;
flat out float radius;
void main() {
  vec3 seen = (place.xyz - target) * camera;
  float depth = -0.5 * dot(place.xyz, camera[2]);
  gl_Position = vec4(2.0 * zoom * seen.xy / screen, colour.a > 0.0 ? depth : 2.0, 1.0);
  gl_PointSize = max(2.0 * zoom * ballSize * place.w, 2.0);
  radius = ballSize * place.w;
  paint = colour;
}`;

const shapeFragment = (isMesh) => `#version 300 es
precision highp float;
flat in vec4 paint;
flat in float radius;
out vec4 pixel;
void main() {
  pixel = paint;
#if ${isMesh ? 0 : 1}
  vec2 offset = 2.0 * gl_PointCoord - 1.0;
  float bulge = 1.0 - dot(offset, offset);
  if (bulge < 0.0) discard;
  gl_FragDepth = gl_FragCoord.z - 0.25 * radius * sqrt(bulge);
#endif
}`;

// One triangle that covers the screen.
const LIGHT_VERTEX = `#version 300 es
void main() {
  gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0);
}`;

// As shading.py, which explains it.
const LIGHT_FRAGMENT = `#version 300 es
precision highp float;
uniform highp sampler2D paints, depths;
uniform float zoom, grain;
out vec4 pixel;
const vec3 LAMP = vec3(-0.45, 0.55, 0.7);
const vec2 DIRECTIONS[4] = vec2[](vec2(1, 0), vec2(0, 1), vec2(1, 1), vec2(1, -1));
float own;
float rise(vec2 offset) {
  ivec2 at = clamp(ivec2(gl_FragCoord.xy + offset), ivec2(0), textureSize(depths, 0) - 1);
  return 4.0 * zoom * (own - texelFetch(depths, at, 0).r);
}
float slope(vec2 offset) {
  float ahead = rise(offset), behind = -rise(-offset);
  return (abs(ahead) < abs(behind) ? ahead : behind) / length(offset);
}
float lit(float span) {
  return max(0.0, dot(LAMP, normalize(vec3(-slope(vec2(span, 0)), -slope(vec2(0, span)), 1))));
}
float sine(vec2 offset) {
  return normalize(vec3(offset, rise(offset))).z;
}
void main() {
  vec4 paint = texelFetch(paints, ivec2(gl_FragCoord.xy), 0);
  pixel = vec4(1);
  if (paint.a == 0.0) return;
  own = texelFetch(depths, ivec2(gl_FragCoord.xy), 0).r;
  float hidden = 0.0;
  for (float reach = 2.0; reach <= 18.0; reach *= 3.0)
    for (int each = 0; each < 4; each++)
      hidden += max(0.0, sine(reach * DIRECTIONS[each]) + sine(-reach * DIRECTIONS[each])) / 12.0;
  vec2 x = DIRECTIONS[0], y = DIRECTIONS[1];
  if (grain == 0.0) hidden += max(abs(sine(x) + sine(-x)), abs(sine(y) + sine(-y)));
  float direct = (lit(1.0) + lit(max(1.0, round(2.0 * grain)))) / 2.0;
  pixel.rgb = paint.rgb * min(1.0, (0.56 + 0.56 * direct) / (1.0 + 0.75 * hidden));
}`;

const find = (selector) => document.querySelector(selector);
const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
const moved = (from, direction, by) => from.map((value, axis) => value + by * direction[axis]);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

// Names only ever become text nodes.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const data = JSON.parse(find("#data").textContent);
const canvas = find("canvas");
const gl = canvas.getContext("webgl2", { antialias: false, depth: false });
const places = unpack(data.places, Int16Array);
const [corners, numbersEach] = data.isMesh ? [3, 3] : [1, 4];
const vertexCount = places.length / numbersEach;
for (const each of data.layers) {
  each.values = unpack(each.values, each.legend.length ? Uint16Array : Uint8Array);
}

// Drawing

// Angles are in radians. `span` is the length that the canvas's shorter side shows.
const look = { turn: 0, tilt: 0, target: [0, 0, 0], span: 2 };
const cssZoom = () => Math.min(canvas.clientWidth, canvas.clientHeight) / look.span;
let shapes,
  light,
  paints,
  depths,
  frame,
  colourBuffer,
  isDue = false;

function axes() {
  const [x, y] = [Math.cos(look.turn), Math.sin(look.turn)];
  const [level, high] = [Math.cos(look.tilt), Math.sin(look.tilt)];
  return [
    [x, y, 0],
    [-y * high, x * high, level],
    [y * level, -x * level, high],
  ];
}

function program(vertex, fragment) {
  const made = gl.createProgram();
  for (const [kind, source] of [
    [gl.VERTEX_SHADER, vertex],
    [gl.FRAGMENT_SHADER, fragment],
  ]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(made, shader);
  }
  gl.linkProgram(made);
  if (!gl.getProgramParameter(made, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(made));
  return made;
}

function prepare() {
  shapes = program(SHAPE_VERTEX, shapeFragment(data.isMesh));
  light = program(LIGHT_VERTEX, LIGHT_FRAGMENT);
  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.bufferData(gl.ARRAY_BUFFER, places, gl.STATIC_DRAW);
  gl.vertexAttribPointer(0, numbersEach, gl.SHORT, true, 0, 0);
  gl.bindBuffer(gl.ARRAY_BUFFER, (colourBuffer = gl.createBuffer()));
  gl.vertexAttribPointer(1, 4, gl.UNSIGNED_BYTE, true, 0, 0);
  gl.enableVertexAttribArray(0);
  gl.enableVertexAttribArray(1);
  gl.enable(gl.DEPTH_TEST);
  frame = gl.createFramebuffer();
  resize();
}

function screenTexture(unit, format, attachment) {
  const texture = gl.createTexture();
  gl.activeTexture(gl.TEXTURE0 + unit);
  gl.bindTexture(gl.TEXTURE_2D, texture);
  gl.texStorage2D(gl.TEXTURE_2D, 1, format, canvas.width, canvas.height);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
  gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, texture, 0);
  return texture;
}

function resize() {
  // More pixels than a plain screen has, for smooth edges.
  const fineness = Math.max(devicePixelRatio, 1.5);
  canvas.width = Math.max(1, fineness * canvas.clientWidth);
  canvas.height = Math.max(1, fineness * canvas.clientHeight);
  gl.viewport(0, 0, canvas.width, canvas.height);
  gl.bindFramebuffer(gl.FRAMEBUFFER, frame);
  for (const old of [paints, depths]) if (gl.isTexture(old ?? null)) gl.deleteTexture(old);
  paints = screenTexture(0, gl.RGBA8, gl.COLOR_ATTACHMENT0);
  depths = screenTexture(1, gl.DEPTH_COMPONENT24, gl.DEPTH_ATTACHMENT);
  redraw();
}

function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function draw() {
  isDue = false;
  const zoom = Math.min(canvas.width, canvas.height) / look.span;
  const ballSize = find("#size").valueAsNumber;
  const uniform = (owner, name) => gl.getUniformLocation(owner, name);
  gl.bindFramebuffer(gl.FRAMEBUFFER, frame);
  gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
  gl.useProgram(shapes);
  gl.uniformMatrix3fv(uniform(shapes, "camera"), false, axes().flat());
  gl.uniform3fv(uniform(shapes, "target"), look.target);
  gl.uniform2f(uniform(shapes, "screen"), canvas.width, canvas.height);
  gl.uniform1f(uniform(shapes, "zoom"), zoom);
  gl.uniform1f(uniform(shapes, "ballSize"), ballSize);
  gl.drawArrays(data.isMesh ? gl.TRIANGLES : gl.POINTS, 0, vertexCount);

  gl.bindFramebuffer(gl.FRAMEBUFFER, null);
  gl.useProgram(light);
  gl.uniform1i(uniform(light, "depths"), 1);
  gl.uniform1f(uniform(light, "zoom"), zoom);
  gl.uniform1f(uniform(light, "grain"), zoom * ballSize * data.grain);
  gl.drawArrays(gl.TRIANGLES, 0, 3);
  drawScale();
}

function drawScale() {
  const longest = (160 * data.radius) / cssZoom();
  const power = 10 ** Math.floor(Math.log10(longest));
  const length = Number(
    (power * ([5, 2].find((step) => step * power <= longest) ?? 1)).toPrecision(1),
  );
  find("#scale").textContent = `${length} ${data.unit ?? (length === 1 ? "unit" : "units")}`;
  find("#scale").style.width = `${(160 * length) / longest}px`;
}

// Layers and legends

// A hidden class stays hidden in the other layers, so that one can see a single class's errors.
const hiddenClasses = new Set(data.layers[0].hidden);
let layer, classLayer;

function legendLayers() {
  return [...new Set([layer, classLayer])].filter((each) => each?.legend.length);
}

function hiddenIn(owner) {
  return owner.ofClasses ? hiddenClasses : (owner.hiddenSteps ??= new Set());
}

function paint() {
  const colours = new Uint8Array(4 * vertexCount);
  const filters = legendLayers().map((each) => ({
    values: each.values,
    hidden: each.legend.map((entry) => hiddenIn(each).has(entry.name)),
  }));
  const { legend, values } = layer;
  for (let row = 0; row < vertexCount / corners; row++) {
    if (filters.some((filter) => filter.hidden[filter.values[row]])) continue;
    const colour = legend.length
      ? legend[values[row]].colour
      : values.subarray(3 * row, 3 * row + 3);
    for (let vertex = corners * row; vertex < corners * (row + 1); vertex++) {
      colours.set(colour, 4 * vertex);
      colours[4 * vertex + 3] = 255;
    }
  }
  gl.bindBuffer(gl.ARRAY_BUFFER, colourBuffer);
  gl.bufferData(gl.ARRAY_BUFFER, colours, gl.DYNAMIC_DRAW);
  redraw();
}

function legendLine(owner, { name, colour, total }) {
  const hidden = hiddenIn(owner);
  const box = element("input", { type: "checkbox", checked: !hidden.has(name) });
  box.onchange = () => {
    if (box.checked) hidden.delete(name);
    else hidden.add(name);
    paint();
  };
  const count = `${total.toLocaleString("en")} (${((100 * total) / data.total).toFixed(1)}%)`;
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = `rgb(${colour})`;
  return element(
    "label",
    {},
    box,
    owner === layer ? swatch : "",
    element("span", { className: "name" }, name),
    element("span", { className: "count" }, count),
  );
}

function show(chosen) {
  layer = chosen;
  if (layer.ofClasses) classLayer = layer;
  for (const each of data.layers) each.button.setAttribute("aria-pressed", each === layer);
  find("#legends").replaceChildren(
    ...legendLayers().flatMap((each) => [
      element("h2", {}, each === layer ? each.name : `Classes shown (${each.name.toLowerCase()})`),
      ...each.legend.map((entry) => legendLine(each, entry)),
    ]),
  );
  paint();
}

// The camera and the pointer

function lookFrom(turn, tilt) {
  Object.assign(look, {
    turn: (turn * Math.PI) / 180,
    tilt: (tilt * Math.PI) / 180,
    target: [0, 0, 0],
  });
  const [across, upward] = axes().map(
    (axis) => 2 * (dot(axis.map(Math.abs), data.halfSize) + data.grain),
  );
  const { clientWidth: width, clientHeight: height } = canvas;
  look.span = 1.05 * Math.min(width, height) * Math.max(across / width, upward / height);
  redraw();
}

// Moves the target by so many CSS pixels.
function pan(x, y) {
  const [right, up, toward] = axes();
  look.target = moved(moved(look.target, right, x / cssZoom()), up, -y / cssZoom());
  // Sliding along the line of sight changes no pixel, and keeps the pivot of turns in the cloud.
  const [height, limit] = [look.target[2], data.halfSize[2]];
  if (Math.abs(toward[2]) > 0.2) {
    look.target = moved(look.target, toward, (clamp(height, -limit, limit) - height) / toward[2]);
  }
}

function zoomAt(event) {
  event.preventDefault();
  const [x, y] = [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2];
  pan(x, y);
  look.span = clamp(look.span * Math.exp(event.deltaY / 600), 0.005, 10);
  pan(-x, -y);
  redraw();
}

function drag({ movementX: x, movementY: y, buttons, shiftKey }) {
  if (shiftKey || buttons !== 1) pan(-x, -y);
  else {
    look.turn -= x / 200;
    look.tilt = clamp(look.tilt + y / 200, -Math.PI / 2, Math.PI / 2);
  }
  redraw();
}

function namePointed({ offsetX, offsetY }) {
  const [fineness, pixel] = [canvas.width / canvas.clientWidth, new Uint8Array(4)];
  gl.bindFramebuffer(gl.FRAMEBUFFER, frame);
  gl.readPixels(
    fineness * offsetX,
    canvas.height - fineness * offsetY,
    1,
    1,
    gl.RGBA,
    gl.UNSIGNED_BYTE,
    pixel,
  );
  const entry = layer.legend.find(({ colour }) => colour.every((value, at) => value === pixel[at]));
  find("#pointed").textContent = entry?.name ?? "";
}

function start() {
  for (const each of data.layers) {
    each.button = element("button", { onclick: () => show(each) }, each.name);
    find("#layers").append(each.button);
  }
  if (data.isMesh) find("#sizing").style.display = "none";
  find("#size").oninput = redraw;
  find("#oblique").onclick = () => lookFrom(...data.angles);
  find("#top").onclick = () => lookFrom(0, 90);
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => (event.buttons ? drag(event) : namePointed(event));
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.addEventListener("wheel", zoomAt, { passive: false });
  // A browser takes the graphics card from some tabs when many are open.
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => {
    prepare();
    paint();
  });
  window.onresize = resize;
  prepare();
  show(data.layers[0]);
  lookFrom(...data.angles);
}

document.title = find("h1").textContent = data.title;
find("#note").textContent =
  `${data.total.toLocaleString("en")} ${data.counted}` + (data.note ? `; ${data.note}` : "");
if (gl) start();
else
  find("main").textContent = "This page needs WebGL 2, which this browser has turned off or lacks.";
