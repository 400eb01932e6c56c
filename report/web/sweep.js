// The page of a sweep: the Pareto plots, and the rows.

const sweep = readData('sweep');
const fitting = sweep.rows.filter((row) => row.fits);

// `sign` is 1 where less is better, and -1 where more is.
function paretoPlot(title, key, show, sign) {
  const sizes = fitting.map((row) => row.total_tile_bytes);
  const room = most(sizes) - least(sizes) || most(sizes) || 1;
  const xAxis = {
    from: Math.max(0, least(sizes) - room / 6), to: most(sizes) + room / 12, binary: true,
    title: 'Memory of all tiles', show: bytes,
  };
  const yAxis = {from: 0, to: 1.1 * most(fitting.map((row) => row[key])) || 1, title, show};
  const front = [];
  for (const row of [...fitting].sort((a, b) => a.total_tile_bytes - b.total_tile_bytes || sign * (a[key] - b[key]))) {
    if (front.length === 0 || sign * row[key] < sign * front.at(-1)[key]) front.push(row);
  }
  return plot(`${title} against memory`, xAxis, yAxis, (pen, x, y) => {
    const place = (row) => [x(row.total_tile_bytes), y(row[key])];
    drawLine(pen, front.flatMap((row, i) =>
      [place(row), [x(front[i + 1]?.total_tile_bytes ?? xAxis.to), y(row[key])]]), 'compute');
    let taken = [-Infinity, -Infinity];
    for (const row of front) {
      const [left, top] = place(row);
      const label = row.values.join(', ');
      const half = pen.measureText(label).width / 2;
      if (left - 2 * half < taken[0] && Math.abs(top - taken[1]) < 14) continue;
      // On the side of the front where no point can be.
      drawText(pen, label, Math.max(left - 4, x(xAxis.from) + 2 * half), top + sign * 13, 'right', 'text');
      taken = [left + 6, top];
    }
    return drawDots(pen, fitting.map((row) => ({
      x: place(row)[0], y: place(row)[1], color: row.pareto ? 'compute' : 'code', radius: row.pareto ? 5.5 : 4,
      text: [...sweep.axes.map((axis, i) => `${axis} = ${row.values[i]}`), show(row[key])].join('\n'),
    })));
  }, 340);
}

const best = least(fitting.map((row) => row.seconds));
const unfinished = sweep.rows.length < sweep.points ? `, of ${sweep.points} planned` : '';
showPage(readData('notes').title || 'Sweep',
  `Points: ${sweep.rows.length}${unfinished}. Those that fit: ${fitting.length}`,
  fitting.length > 0 && section('pareto', 'Pareto plots',
    legend([
      ['compute', 'no other point is as good in memory, latency and throughput'],
      ['code', 'another point is better'],
    ]),
    box('columns wide',
      paretoPlot('Latency', 'seconds', duration, 1),
      paretoPlot('Samples a second', 'samples_per_second', brief, -1))),
  section('points', 'Points', table([
    ...sweep.axes.map((title, i) => ({title, kind: 'text', value: (row) => row.values[i]})),
    {title: 'Fits', kind: 'text', value: (row) => (row.error ? 'error' : row.fits ? 'yes' : 'no'),
     show: (text, row) => el('span', {class: row.fits ? 'good' : 'bad'}, text)},
    {title: 'Worst tile', value: (row) => row.peak_tile_bytes, show: bytes},
    {title: 'Latency', value: (row) => row.seconds, show: duration},
    {title: 'Over best', value: (row) => (row.fits ? row.seconds / best - 1 : null), show: (share) => `+${percent(share)}`},
    {title: 'Samples/s', value: (row) => row.samples_per_second, show: rate},
    {title: 'Utilisation', value: (row) => row.utilisation, show: percent},
    {title: 'Bound', kind: 'text', value: (row) => row.bound || null},
    {title: 'Busiest', kind: 'text', value: (row) => (row.fits ? `${row.busiest} ${percent(row.busiest_share)}` : null)},
    {title: 'Pareto', kind: 'text', value: (row) => (row.pareto ? 'yes' : null)},
    {title: 'Remarks', kind: 'words', value: (row) => row.error ||
      [...row.decisions, ...row.not_timed.map((what) => `Not timed: ${what}`)].join('\n')},
  ], sweep.rows)),
  sweep.warnings.map((warning) => note(`Warning: ${warning}`)));
