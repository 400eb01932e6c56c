// The page of a sweep: the Pareto plots, and the rows.

const sweep = readData('sweep');
const isAllowed = (row) => row.fits && row.over_limits.length === 0;
const modelOf = (row) => (sweep.axes[0] === 'model' ? row.values[0] : '');
const models = [...new Set(sweep.rows.filter((row) => row.fits).map(modelOf))];

// `sign` is -1 where more is better.
const COLUMNS = Object.fromEntries([
  ['seconds', 'Latency', duration], ['samples_per_second', 'Samples a second', brief, -1],
  ['tokens_per_second', 'Tokens a second', brief, -1], ['tokens_per_second_per_user', 'Tokens a second for a user', brief, -1],
  ['first_token_seconds', 'First token', duration], ['area_mm2', 'Area, mm²', brief], ['watts', 'Watts', brief],
  ['joules_per_sample', 'Energy for a sample', joules], ['total_tile_bytes', 'Memory of all tiles', bytes],
  ['peak_tile_bytes', 'Worst tile', bytes], ['cycles', 'Cycles', brief], ['utilisation', 'Utilisation', percent, -1],
  ['runs_per_second', 'Runs a second', brief, -1], ['busiest_share', 'Share of the busiest', percent],
].filter(([key]) => sweep.rows.some((row) => row.fits && key in row))
  .map(([key, title, show, sign = 1]) => [key, {key, title, show, sign, binary: show === bytes}]));

function axisOf(column, rows, fromZero) {
  const values = rows.map((row) => row[column.key]);
  const room = most(values) - least(values) || most(values) || 1;
  return {...column, from: fromZero ? 0 : Math.max(0, least(values) - room / 6), to: most(values) + room / 8};
}

function paretoPlot(across, up, model) {
  const rows = sweep.rows.filter((row) => row.fits && modelOf(row) === model && across.key in row && up.key in row);
  if (rows.length === 0) return note('This model has no such column.');
  const cost = (row, column) => column.sign * row[column.key];
  const front = [];
  for (const row of rows.filter(isAllowed).sort((a, b) => cost(a, across) - cost(b, across) || cost(a, up) - cost(b, up))) {
    if (front.length === 0 || cost(row, up) < cost(front.at(-1), up)) front.push(row);
  }
  const [xAxis, yAxis] = [axisOf(across, rows, false), axisOf(up, rows, true)];
  return plot(`${up.title} against ${across.title}`, xAxis, yAxis, (pen, x, y) => {
    const place = (row) => [x(row[across.key]), y(row[up.key])];
    const [xLimit, yLimit] = [across, up].map((column) => sweep.limits[column.key]);
    const dashed = {dash: [6, 4]};
    if (xLimit > xAxis.from && xLimit < xAxis.to) drawLine(pen, [[x(xLimit), y(0)], [x(xLimit), y(yAxis.to)]], 'bad', dashed);
    if (yLimit < yAxis.to) drawLine(pen, [[x(xAxis.from), y(yLimit)], [x(xAxis.to), y(yLimit)]], 'bad', dashed);
    drawLine(pen, front.flatMap((row, i) => [place(row), [place(front[i + 1] ?? row)[0], y(row[up.key])]]), 'compute');
    let taken = [-Infinity, -Infinity];
    for (const row of front) {
      const [left, top] = place(row);
      const label = row.values.slice(model ? 1 : 0).join(', ');
      const width = pen.measureText(label).width;
      if (Math.abs(left - taken[0]) < width + 6 && Math.abs(top - taken[1]) < 14) continue;
      // On the side of the front where no allowed point can be.
      drawText(pen, label, Math.max(left - 4, x(xAxis.from) + width), top + up.sign * 13, 'right', 'text');
      taken = [left, top];
    }
    return drawDots(pen, rows.map((row) => ({
      x: place(row)[0], y: place(row)[1], radius: front.includes(row) ? 5.5 : 4,
      color: front.includes(row) ? 'compute' : isAllowed(row) ? 'code' : 'bad',
      text: [...sweep.axes.map((axis, i) => `${axis} = ${row.values[i]}`),
             ...[across, up].map((column) => `${column.title}: ${column.show(row[column.key])}`)].join('\n'),
    })));
  }, 340);
}

// A plot, with a choice of its two columns and of its model.
function choosablePlot(across, up) {
  const choose = (label, entries, chosen) => el('select', {'aria-label': label, onchange: show},
    entries.map(([value, text]) => el('option', value === chosen ? {value, selected: ''} : {value}, text)));
  const columns = Object.values(COLUMNS).map(({key, title}) => [key, title]);
  const [x, y] = [choose('Across', columns, across), choose('Up', columns, up)];
  const model = choose('Model', models.map((name) => [name, name]), models[0]);
  const frame = box('stack');
  function show() {
    frame.replaceChildren(paretoPlot(COLUMNS[x.value], COLUMNS[y.value], model.value));
  }
  show();
  return box('stack', box('row', y, 'against', x, models.length > 1 && model), frame);
}

function plotsView() {
  const [first, second = 'seconds', third] = sweep.pareto_columns;
  return section('pareto', 'Pareto plots',
    legend([
      ['compute', 'no allowed point is as good in both'], ['code', 'another point is better'],
      ...(Object.keys(sweep.limits).length > 0 ? [['bad', 'it misses a limit']] : []),
    ]),
    box('columns wide', choosablePlot(first, second),
      third ? choosablePlot(first, third) : choosablePlot('watts', second === 'watts' ? first : second)));
}

const best = new Map(models.map((model) =>
  [model, least(sweep.rows.filter((row) => row.fits && modelOf(row) === model).map((row) => row.seconds))]));
const unfinished = sweep.rows.length < sweep.points ? `, of ${sweep.points} planned` : '';
const ifAny = (key) => (key in COLUMNS ? [{title: COLUMNS[key].title, value: (row) => row[key], show: COLUMNS[key].show}] : []);
showPage(readData('notes').title || 'Sweep',
  `Points: ${sweep.rows.length}${unfinished}. Those that fit: ${sweep.rows.filter((row) => row.fits).length}`,
  models.length > 0 && plotsView(),
  section('points', 'Points', table([
    ...sweep.axes.map((title, i) => ({title, kind: 'text', value: (row) => row.values[i]})),
    {title: 'Fits', kind: 'text', value: (row) => (row.error ? 'error' : row.fits ? 'yes' : 'no'),
     show: (text, row) => el('span', {class: row.fits ? 'good' : 'bad'}, text)},
    {title: 'Worst tile', value: (row) => row.peak_tile_bytes, show: bytes},
    {title: 'Latency', value: (row) => row.seconds, show: duration},
    {title: 'Over best', value: (row) => (row.fits ? row.seconds / best.get(modelOf(row)) - 1 : null),
     show: (share) => `+${percent(share)}`},
    {title: 'Samples/s', value: (row) => row.samples_per_second, show: rate},
    ...['tokens_per_second_per_user', 'first_token_seconds', 'area_mm2', 'watts'].flatMap(ifAny),
    {title: 'Utilisation', value: (row) => row.utilisation, show: percent},
    {title: 'Bound', kind: 'text', value: (row) => row.bound || null},
    {title: 'Busiest', kind: 'text', value: (row) => (row.fits ? `${row.busiest} ${percent(row.busiest_share)}` : null)},
    {title: 'Pareto', kind: 'text', value: (row) => (row.pareto ? 'yes' : null)},
    {title: 'Remarks', kind: 'words', value: (row) => row.error || [
      ...row.over_limits.map((column) => `Misses the limit on ${column}`), ...row.decisions,
      ...row.not_timed.map((what) => `Not timed: ${what}`),
    ].join('\n')},
  ], sweep.rows)),
  sweep.warnings.map((warning) => note(`Warning: ${warning}`)));
