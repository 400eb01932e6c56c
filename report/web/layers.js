// The layers: their table, the roofline, and their errors against fp32.

const boundTag = (phase) => [swatch(phase), phaseName(phase)];

// By node. A node's later products add "#2" and on to its name.
function plansByNode(profile) {
  const plans = new Map();
  for (const {name, plan: text, note: remark} of profile.plans) {
    const plan = remark ? `${text} (unconfirmed)` : text;
    const node = name.replace(/#\d+$/, '');
    if (node !== name && plans.has(node)) plans.get(node).add(plan);
    else plans.set(name, (plans.get(name) ?? new Set()).add(plan));
  }
  return plans;
}

function showPlans(text) {
  const [first, ...rest] = text.split('\n');
  return rest.length === 0 ? first
    : el('details', {}, el('summary', {}, `${first}, and ${rest.length} more`), rest.join('\n'));
}

function layersTable(profile) {
  const plans = plansByNode(profile);
  const cycles = sum(profile.layers.map((layer) => layer.cycles));
  const rows = profile.layers.map((layer, order) => ({...layer, order}));
  return table([
    {title: '#', kind: 'faint', value: (layer) => layer.order},
    {title: 'Layer', kind: 'name', value: (layer) => layer.name,
     total: `${grouped(rows.length)} layers${profile.chips > 1 ? ', summed over the stages' : ''}`},
    {title: 'Op', kind: 'text', value: (layer) => layer.op},
    {title: 'Cycles', value: (layer) => layer.cycles, show: grouped, total: grouped(cycles)},
    {title: 'Share', value: (layer) => layer.cycles / (cycles || 1), show: percent},
    {title: 'MACs', value: (layer) => layer.macs || null, show: grouped,
     total: grouped(sum(rows.map((layer) => layer.macs)))},
    {title: 'Utilisation', value: (layer) => (layer.macs ? layer.utilisation : null), show: percent},
    {title: 'Energy', value: (layer) => layer.energy, show: joules},
    {title: 'Bound by', kind: 'text', value: (layer) => layer.bound, show: boundTag},
    {title: "The node's plans", kind: 'words', show: showPlans,
     value: (layer) => (layer.macs && plans.has(layer.name) ? [...plans.get(layer.name)].join('\n') : null)},
  ], rows, {sortBy: 3, filter: 'Filter by name, op, bound or plan'});
}

function rooflineView(profile) {
  const points = profile.layers.filter((layer) => layer.macs && layer.exchanged_bytes && layer.utilisation)
    .map((layer) => ({layer, intensity: layer.macs / layer.exchanged_bytes, speed: layer.macs / layer.cycles}));
  if (points.length === 0) return null;
  const peak = most(points.map(({layer, speed}) => speed / layer.utilisation));
  const slope = profile.details[0].exchange_bytes_per_cycle;
  const ridge = peak / slope;
  const xAxis = logAxis([ridge / 2, ridge * 2, ...points.map((point) => point.intensity)], 'MACs for each byte exchanged');
  const yAxis = logAxis([peak, ...points.map((point) => point.speed)], 'MACs a cycle');
  const longest = most(points.map(({layer}) => layer.cycles));
  const chart = plot('Roofline', xAxis, yAxis, (pen, x, y) => {
    const foot = Math.max(xAxis.from, yAxis.from / slope);
    drawLine(pen, [[x(foot), y(foot * slope)], [x(ridge), y(peak)], [x(xAxis.to), y(peak)]], 'text', {width: 1.5});
    drawText(pen, `peak ${grouped(peak)}`, x(xAxis.to), y(peak) - 10, 'right', 'text');
    return drawDots(pen, points.map(({layer, intensity, speed}) => ({
      x: x(intensity), y: y(speed), color: layer.bound, radius: 2.5 + 5 * Math.sqrt(layer.cycles / longest),
      text: `${layer.name}\n${grouped(layer.cycles)} cycles, at ${percent(layer.utilisation)} of peak`,
    })));
  }, 340);
  const bounds = [...PHASES, 'remote'].filter((phase) => points.some(({layer}) => layer.bound === phase));
  return section('roofline', 'Roofline',
    note(`A dot is a layer with MACs, larger if it takes longer. The slope is the ${bytes(slope)} a cycle that the tiles can take in at best.`),
    legend(bounds.map((phase) => [phase, `bound by ${phaseName(phase)}`])), chart);
}

function comparisonView(comparison) {
  const rows = [...comparison.layers, ...comparison.outputs].map((row, order) => ({...row, order, error: Number(row.error)}));
  const scientific = (value) => Number(value).toExponential(1);
  const isWrong = (row) => row.overflows > 0 || row.error > comparison.tolerance;
  const marks = [comparison.tolerance, ...rows.map((row) => row.error)].filter((error) => error > 0 && error < Infinity);
  const yAxis = logAxis(marks.length > 0 ? marks : [1], 'Relative error');
  const xAxis = {from: 0, to: rows.length, whole: true, title: "Layer, in the model's order", show: grouped};
  const chart = plot('Error by layer', xAxis, yAxis, (pen, x, y) => {
    const level = (error) => y(Math.min(Math.max(error, yAxis.from), yAxis.to));
    const limit = level(comparison.tolerance);
    drawLine(pen, [[x(0), limit], [x(rows.length), limit]], 'bad', {dash: [6, 4]});
    drawText(pen, 'tolerance', x(rows.length), limit - 9, 'right', 'bad');
    return drawDots(pen, rows.map((row) => ({
      x: x(row.order), y: level(row.error), color: isWrong(row) ? 'bad' : 'compute', radius: 3,
      text: `${row.name}\nerror ${scientific(row.error)}`,
    })));
  });
  const weights = comparison.weights ? ` with weights in ${comparison.weights}` : '';
  return section('errors', `Error of ${comparison.precision}${weights} against fp32`,
    comparison.layers.some(isWrong)
      ? el('p', {class: 'bad'}, `The first layer to go wrong is ${comparison.first_wrong_layer}.`)
      : el('p', {}, `No layer overflows or has an error over ${comparison.tolerance}.`),
    chart,
    box('short', table([
      {title: '#', kind: 'faint', value: (row) => row.order},
      {title: 'Layer', kind: 'name', value: (row) => row.name},
      {title: 'Op', kind: 'text', value: (row) => row.op},
      {title: 'Type', kind: 'text', value: (row) => row.type},
      {title: 'Error', value: (row) => row.error, show: scientific},
      {title: 'Max error', value: (row) => Number(row.max_abs_error), show: scientific},
      {title: 'Overflows', value: (row) => row.overflows, show: grouped},
      {title: 'Underflows', value: (row) => row.underflows, show: grouped},
    ], rows)));
}
