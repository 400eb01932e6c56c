// A language model's answers: the speed of its two phases, and how that changes with load.

const BOUNDS = {
  compute: 'compute', exchange: 'exchange', sync: 'launches and syncs', host: 'the host or remote memory',
  remote: 'DRAM', chip_link: 'the links between chips',
};

function curvePlot(label, points, xOf, xAxis, describe, isOwn) {
  const speeds = points.map((point) => point.tokens_per_second_per_user);
  const yAxis = {from: 0, to: 1.1 * most(speeds), title: 'Tokens a second for a user', show: brief};
  return box('stack', el('h3', {}, label), plot(label, xAxis, yAxis, (pen, x, y) => {
    const dots = points.map((point, i) => ({
      x: x(xOf(point)), y: y(speeds[i]), color: isOwn(point) ? 'exchange' : 'compute', text: describe(point),
    }));
    drawLine(pen, dots.map((dot) => [dot.x, dot.y]), 'compute', {width: 1.5});
    if (xAxis.log) points.forEach((point, i) => drawText(pen, String(point.batch), dots[i].x, dots[i].y - 13, 'center'));
    return drawDots(pen, dots);
  }));
}

function curvesView({by_batch: byBatch, by_length: byLength}, batch) {
  if (byBatch.length === 0) return false;
  const describe = (point) => `Batch ${point.batch} at ${grouped(point.length)} tokens: ` +
    `${rate(point.tokens_per_second_per_user)} for a user, ${rate(point.tokens_per_second)} in all`;
  const inAll = (point) => point.tokens_per_second;
  return box('columns',
    curvePlot(`By batch size, at ${grouped(byBatch[0].length)} tokens`, byBatch, inAll,
      logAxis(byBatch.map(inAll), 'Tokens a second in all'), describe, (point) => point.batch === batch),
    curvePlot(`By context, at a batch of ${batch}`, byLength, (point) => point.length,
      {from: 0, to: byLength.at(-1).length, binary: true, title: 'Tokens in the cache', show: grouped},
      describe, () => false));
}

function languageView(profile, curves) {
  return section('language', profile.fits ? 'Tokens' : 'Tokens, if it fitted',
    box('columns',
      figure('First token', total('first_token_seconds', duration),
        `for a prompt of ${grouped(profile.prompt_tokens)}, bound by ${BOUNDS[profile.prefill.bound]}`),
      figure('For a user', [total('tokens_per_second_per_user', rate), ' tokens/s'],
        total('tokens_per_second', rate), ` for the batch of ${profile.batch}, bound by ${BOUNDS[profile.bound]}`),
      figure('Weights', total('memory.weight_bytes', bytes), 'on all chips'),
      figure('Key/value cache', total('kv_cache_bytes', bytes),
        `for a context of ${grouped(profile.context)}. The largest batch that fits is `, total('largest_batch'))),
    curves && curvesView(curves, profile.batch),
    note('The rest of this page is of one decode step.'));
}
