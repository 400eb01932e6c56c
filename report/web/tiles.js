// One chip's tiles and memory.

const MEMORY_KINDS = ['code', 'constant', 'state', 'activation', 'temporary'];

function shadeOf(cold, hot, share) {
  const channel = (color, i) => parseInt(color.trim().slice(1 + 2 * i, 3 + 2 * i), 16);
  return `rgb(${[0, 1, 2].map((i) => channel(cold, i) * (1 - share) + channel(hot, i) * share)})`;
}

// `tiles` has the values, the limit past which a tile is red, and what to do with a tile.
// On a grid, it also has the tiles in one `row`.
function heatMap(title, {values, limit = Infinity, show, picked, pick, row}) {
  const HEIGHT = 184;
  const [low, high] = [least(values), Math.min(most(values), limit)];
  const over = values.filter((value) => value > limit).length;
  let tileAt = () => -1;
  const canvas = surface(title, HEIGHT, (pen, width) => {
    const columns = row ?? Math.min(values.length, 2 ** Math.round(Math.log2(values.length * width / HEIGHT) / 2));
    const [across, down] = [width / columns, HEIGHT / Math.ceil(values.length / columns)];
    const gap = across > 4 ? 1 : 0;
    const corner = (tile) => [tile % columns * across, Math.floor(tile / columns) * down];
    const [cold, hot, bad] = ['cold', 'hot', 'bad'].map(colorOf);
    const worst = most(values);
    values.forEach((value, tile) => {
      const fits = value <= limit;
      pen.fillStyle = fits ? shadeOf(cold, hot, high > low ? (value - low) / (high - low) : 0.5) : bad;
      pen.globalAlpha = fits ? 1 : 0.45 + 0.55 * (value - Math.max(limit, low)) / (worst - Math.max(limit, low) || 1);
      pen.fillRect(...corner(tile), across - gap, down - gap);
    });
    pen.globalAlpha = 1;
    for (const [color, thickness] of [['card', 6], ['text', 2]]) {
      pen.strokeStyle = colorOf(color);
      pen.lineWidth = thickness;
      pen.strokeRect(...corner(picked()), across - gap, down - gap);
    }
    tileAt = (x, y) => Math.floor(y / down) * columns + Math.floor(x / across);
    return (x, y) => tileAt(x, y) in values && `Tile ${tileAt(x, y)}\n${show(values[tileAt(x, y)])}`;
  });
  canvas.style.cursor = 'pointer';
  canvas.onclick = (event) => pick(tileAt(event.offsetX, event.offsetY));
  const key = box('row faint',
    over < values.length && el('span', {}, show(low), el('span', {class: 'swatch ramp'}), show(high)),
    over > 0 && el('span', {}, swatch('bad'), `${grouped(over)} over the limit, up to ${show(most(values))}`));
  return box('stack', box('', el('h3', {}, title), canvas), key);
}

function tilesView(chip) {
  const {tiles, memory} = chip;
  const total = programCycles(chip);
  const busy = tiles.compute.map((cycles, tile) => (cycles + tiles.exchange[tile]) / (total || 1));
  const facts = el('span', {id: 'picked'});
  const field = el('input', {
    type: 'number', min: 0, max: busy.length - 1, oninput: () => pick(field.valueAsNumber),
  });
  let picked = memory.worst_tile;
  const shared = {picked: () => picked, pick, row: chip.network?.tile_xs.length};
  const maps = box('columns wide',
    heatMap('Memory', {values: tiles.bytes, limit: memory.tile_bytes, show: bytes, ...shared}),
    heatMap('Busy time', {values: busy, show: percent, ...shared}));

  function pick(tile) {
    if (!(tile in busy)) return;
    field.value = picked = tile;
    facts.textContent =
      `needs ${bytes(tiles.bytes[tile])} of ${bytes(memory.tile_bytes)}, with ${bytes(tiles.code_bytes[tile])} ` +
      `of code. It computes for ${grouped(tiles.compute[tile])} cycles, exchanges for ` +
      `${grouped(tiles.exchange[tile])}, and waits for ${percent(1 - busy[tile])} of the time.`;
    for (const canvas of maps.querySelectorAll('canvas')) canvas.redraw();
  }

  pick(picked);
  return [maps, el('p', {}, el('label', {}, 'Tile ', field), ' ', facts)];
}

function memoryPlot(chip) {
  const {steps, memory} = chip;
  const count = steps.runs.length;
  const series = MEMORY_KINDS.map((kind) => steps[`${kind}_bytes`] ?? Array(count).fill(memory.code_bytes));
  // A limit far above would flatten all else.
  const showsLimit = memory.tile_bytes < 2 * memory.peak_tile_bytes;
  const top = 1.08 * Math.max(memory.peak_tile_bytes, showsLimit ? memory.tile_bytes : 1);
  const xAxis = {from: 0, to: count || 1, whole: true, title: 'Step of the program', show: grouped};
  const yAxis = {from: 0, to: top, binary: true, title: `Live on tile ${memory.worst_tile}`, show: bytes};
  return plot('Memory over the steps', xAxis, yAxis, (pen, x, y) => {
    // The highest first, so that each covers the foot of the one before.
    for (let kinds = series.length; kinds > 0; --kinds) {
      const below = series.slice(0, kinds);
      pen.beginPath();
      pen.moveTo(x(0), y(0));
      for (let at = 0; at < count; ++at) {
        const level = y(sum(below.map((values) => values[at])));
        pen.lineTo(x(at), level);
        pen.lineTo(x(at + 1), level);
      }
      pen.lineTo(x(count), y(0));
      pen.fillStyle = colorOf(MEMORY_KINDS[kinds - 1]);
      pen.fill();
    }
    const onLeft = chip.peak_step < count / 2;
    if (showsLimit) {
      const level = y(memory.tile_bytes);
      drawLine(pen, [[x(0), level], [x(count), level]], 'bad', {width: 2, dash: [6, 4]});
      // On the side away from the peak's label.
      drawText(pen, `- - the tile's ${bytes(memory.tile_bytes)}`, x(onLeft ? count : 0), y(top) - 3,
        onLeft ? 'right' : 'left', 'bad');
    }
    const peak = x(chip.peak_step + 0.5);
    drawLine(pen, [[peak, y(0)], [peak, y(top) - 8]], 'text', {dash: [2, 3]});
    drawText(pen, 'peak', peak + (onLeft ? 5 : -5), y(top) - 3, onLeft ? 'left' : 'right', 'text');
    return (left) => {
      const at = indexAt(x, left);
      return at in steps.runs && [
        `Step ${at}: ${chip.layer_names[steps.layer[at]]}`,
        ...MEMORY_KINDS.map((kind, i) => `${kind} ${bytes(series[i][at])}`),
      ].join('\n');
    };
  });
}

function memoryView(chip) {
  const {memory} = chip;
  const kinds = [...MEMORY_KINDS, 'gap'].filter(
    (kind) => memory[`${kind}_bytes`] > 0 || chip.steps[`${kind}_bytes`]?.some(Boolean));
  const live = table([
    {title: 'Live at the peak, largest first', kind: 'name', value: (one) => one.name},
    {title: 'Kind', kind: 'text', value: (one) => one.kind, show: (kind) => [swatch(kind), kind]},
    {title: 'On the tile', value: (one) => one.bytes, show: bytes},
  ], chip.live, {sortBy: 2});
  return [
    note(`Tile ${memory.worst_tile} needs most: ${bytes(memory.peak_tile_bytes)}, at ${memory.peak_layer}.`,
      memory.remote_bytes > 0 && ` Another ${bytes(memory.remote_bytes)} is in remote memory.`),
    legend(kinds.map((kind) => [kind, `${kind} ${bytes(memory[`${kind}_bytes`])}`])),
    box('columns wide', memoryPlot(chip), box('short', live)),
  ];
}
