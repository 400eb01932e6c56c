// Canvases that follow the page's width and colours, and plots with axes on them.

const colorOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function showTooltip(text, event) {
  const tooltip = document.getElementById('tooltip');
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  const place = (at, size, room) => `${at + size + 30 < room ? at + 14 : Math.max(0, at - size - 14)}px`;
  tooltip.style.left = place(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = place(event.clientY, tooltip.offsetHeight, innerHeight);
}

// draw(pen, width) paints, and gives a function from a point to its tooltip.
function surface(label, height, draw) {
  const canvas = el('canvas', {role: 'img', 'aria-label': label, style: `height: ${height}px`});
  let describe = null;
  canvas.redraw = () => {
    if (!canvas.clientWidth) return;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext('2d');
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = '12px system-ui, sans-serif';
    pen.textBaseline = 'middle';
    describe = draw(pen, canvas.clientWidth);
  };
  canvas.onmousemove = (event) => showTooltip(describe?.(event.offsetX, event.offsetY), event);
  canvas.onmouseleave = () => showTooltip('');
  new ResizeObserver(canvas.redraw).observe(canvas);
  return canvas;
}

matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => {
  for (const canvas of document.querySelectorAll('canvas')) canvas.redraw();
});

function drawText(pen, text, x, y, align = 'left', color = 'faint') {
  pen.fillStyle = colorOf(color);
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

function drawLine(pen, points, color, {width = 1, dash = []} = {}) {
  pen.strokeStyle = colorOf(color);
  pen.lineWidth = width;
  pen.setLineDash(dash);
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

// An axis has a range, a `title` and a way to `show` a tick. It may be `log`, or have ticks only
// at `whole` numbers or at `binary` ones.
function ticksOf({from, to, log, whole, binary}, count) {
  const ticks = [];
  if (log) {
    const decades = Math.log10(to / from);
    for (let power = Math.floor(Math.log10(from)); 10 ** power <= to; power += Math.ceil(decades / count)) {
      ticks.push(...(decades < 3 ? [1, 2, 5] : [1]).map((factor) => factor * 10 ** power));
    }
    return ticks.filter((tick) => from <= tick && tick <= to);
  }
  const rough = Math.max((to - from) / count, whole || binary ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = binary ? 2 ** Math.ceil(Math.log2(rough))
                      : decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough * 0.999);
  for (let i = Math.ceil(from / step); i * step <= to; ++i) ticks.push(i * step || 0);
  return ticks;
}

function scaleOf({from, to, log}, start, end) {
  const warp = log ? Math.log : (value) => value;
  return (value) => start + (end - start) * (warp(value) - warp(from)) / (warp(to) - warp(from));
}

const logAxis = (values, title) => ({from: least(values) / 1.6, to: most(values) * 1.6, log: true, title, show: brief});

// draw(pen, x, y) gets the axes' scales.
function plot(label, xAxis, yAxis, draw, height = 290) {
  return surface(label, height, (pen, width) => {
    const [left, right, top, bottom] = [66, width - 26, 28, height - 38];
    const x = scaleOf(xAxis, left, right);
    const y = scaleOf(yAxis, bottom, top);
    for (const tick of ticksOf(yAxis, 6)) {
      drawLine(pen, [[left, y(tick)], [right, y(tick)]], 'line');
      drawText(pen, yAxis.show(tick), left - 8, y(tick), 'right');
    }
    for (const tick of ticksOf(xAxis, Math.max(2, width / 80))) {
      drawLine(pen, [[x(tick), bottom], [x(tick), bottom + 4]], 'faint');
      drawText(pen, xAxis.show(tick), x(tick), bottom + 13, 'center');
    }
    drawText(pen, yAxis.title, 0, 8);
    drawText(pen, xAxis.title, (left + right) / 2, height - 7, 'center');
    return draw(pen, x, y);
  });
}

// Each dot has an x, a y, a color, a text and perhaps a radius. Gives the tooltip's function.
function drawDots(pen, dots) {
  pen.globalAlpha = 0.8;
  for (const dot of dots) {
    pen.fillStyle = colorOf(dot.color);
    pen.beginPath();
    pen.arc(dot.x, dot.y, dot.radius ?? 4, 0, 2 * Math.PI);
    pen.fill();
  }
  pen.globalAlpha = 1;
  return (x, y) => {
    const distances = dots.map((dot) => Math.hypot(dot.x - x, dot.y - y));
    const nearest = least(distances);
    return nearest < 16 && dots[distances.indexOf(nearest)].text;
  };
}

// The item at pixel `at`, where `x` is a linear scale over items.
const indexAt = (x, at) => Math.floor((at - x(0)) / (x(1) - x(0)));
