// A mesh or a torus as it lies on the chip, with the load on each link and memory channel.

const DIRECTIONS = [
  {name: 'right', dx: 1, dy: 0}, {name: 'left', dx: -1, dy: 0},
  {name: 'down', dx: 0, dy: 1}, {name: 'up', dx: 0, dy: -1},
];

// `period` is the cycles from one run to the next.
function networkView(chip, period) {
  const {kind, width, height, links, channels, tile_xs: xs, tile_ys: ys} = chip.network;
  const HEIGHT = Math.min(560, 52 * height);
  const share = (cycles) => Math.min(1, cycles / period);
  const fullest = most(links);
  const tileAt = (x, y) => {
    const tile = xs.includes(x) && ys.includes(y) ? ys.indexOf(y) * xs.length + xs.indexOf(x) : -1;
    return tile < chip.tiles.bytes.length ? tile : -1;
  };
  const channelsAt = (x, y) => channels.filter((channel) => channel.x === x && channel.y === y);
  const linkFrom = (x, y, i) => links[(y * width + x) * DIRECTIONS.length + i];

  const canvas = surface('Load on the network', HEIGHT, (pen, room) => {
    const pitch = Math.min(room / width, HEIGHT / height);
    const left = (room - pitch * width) / 2;
    const middle = (x, y) => [left + (x + 0.5) * pitch, (y + 0.5) * pitch];
    const [cold, hot] = ['cold', 'hot'].map(colorOf);
    const half = 0.24 * pitch;
    for (let y = 0; y < height; ++y) {
      for (let x = 0; x < width; ++x) {
        const [cx, cy] = middle(x, y);
        DIRECTIONS.forEach(({dx, dy}, i) => {
          const leaves = !(x + dx >= 0 && x + dx < width && y + dy >= 0 && y + dy < height);
          if (leaves && kind === 'mesh') return;
          // Traffic keeps to the right, and a link that wraps around ends at the edge.
          const [ox, oy] = [cx - 0.09 * pitch * dy, cy + 0.09 * pitch * dx];
          const end = leaves ? pitch / 2 : pitch - half;
          pen.strokeStyle = shadeOf(cold, hot, linkFrom(x, y, i) / (fullest || 1));
          pen.lineWidth = 0.13 * pitch;
          pen.beginPath();
          pen.moveTo(ox + dx * half, oy + dy * half);
          pen.lineTo(ox + dx * end, oy + dy * end);
          pen.stroke();
        });
        const [tile, own] = [tileAt(x, y), channelsAt(x, y)];
        pen.fillStyle = colorOf(tile >= 0 ? 'code' : 'gap');
        pen.fillRect(cx - half, cy - half, 2 * half, 2 * half);
        if (own.length > 0) {
          const filled = 2 * half * share(own[0].cycles);
          pen.fillStyle = pen.strokeStyle = colorOf('host');
          pen.fillRect(cx - half, cy + half - filled, 2 * half, filled);
          pen.lineWidth = 2;
          pen.strokeRect(cx - half, cy - half, 2 * half, 2 * half);
        }
        if (tile >= 0 && pitch >= 40) drawText(pen, tile, cx, cy + 1, 'center', 'card');
      }
    }
    return (px, py) => {
      const [x, y] = [Math.floor((px - left) / pitch), Math.floor(py / pitch)];
      return x >= 0 && x < width && y < height && [
        `Router (${x}, ${y})${tileAt(x, y) >= 0 ? `, with tile ${tileAt(x, y)}` : ''}`,
        ...channelsAt(x, y).map((channel) => `DRAM channel: ${percent(share(channel.cycles))} busy`),
        ...DIRECTIONS.map(({name}, i) => `Link ${name}: ${percent(share(linkFrom(x, y, i)))} busy`),
      ].join('\n');
    };
  });
  canvas.id = 'network';
  return box('stack',
    box('', el('h3', {}, `The ${kind} of ${width} by ${height} routers`), canvas),
    box('row faint',
      el('span', {}, 'Links, busy for 0%', el('span', {class: 'swatch ramp'}), percent(share(fullest))),
      el('span', {}, swatch('code'), 'tile'),
      el('span', {}, swatch('gap'), 'router only'),
      channels.length > 0 && el('span', {}, swatch('host'),
        `DRAM channel, filled as it is busy: up to ${percent(share(most(channels.map((one) => one.cycles))))}`)));
}
