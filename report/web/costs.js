// What a chip costs in energy and area, and what more of each of its figures would gain.

function partsBar(title, key, parts, show) {
  const whole = profile[key].total || 1;
  const used = parts.filter(([part]) => profile[key][part] > 0);
  return box('stack', el('h3', {}, title),
    box('bar', used.map(([part, , color]) =>
      el('div', {style: `background: var(--${color}); width: ${100 * profile[key][part] / whole}%`}))),
    legend(used.map(([part, name, color]) => [color, `${name} ${show(profile[key][part])}`])));
}

function costsView() {
  const unit = profile.prefill ? 'token' : 'sample';
  return section('costs', 'Energy and area',
    box('columns wide',
      partsBar(`${rate(profile.watts)} W, and ${joules(profile.joules_per_sample)} for each ${unit}. One run takes:`, 'energy', [
        ['compute', 'compute', 'compute'], ['tile_memory', 'tile memory', 'sync'], ['network', 'network', 'exchange'],
        ['remote_memory', profile.has_dram ? 'DRAM' : 'remote memory', 'remote'], ['links', 'links', 'chip_link'],
        ['idle', 'idle', 'code'],
      ], joules),
      partsBar(`${rate(profile.area_mm2)} mm² in all. One chip has:`, 'area', [
        ['matrix', 'matrix units', 'compute'], ['vector', 'vector units', 'chip_link'], ['tile_memory', 'tile memory', 'sync'],
        ['network', 'network', 'exchange'], ['interfaces', 'interfaces', 'remote'], ['cores', 'cores', 'code'],
        ['other', 'other', 'gap'],
      ], rate)),
    note('Both come from published figures for parts, and from no measurement of this chip. They serve to compare designs.'));
}

function whatIfView(changes) {
  if (changes.length === 0) return section('what-if', 'What to change in the chip', note('The option what_if measures this.'));
  const signed = (share) => `${share < 0 ? '' : '+'}${percent(share)}`;
  const figureOf = (value) => (value >= 1e4 || value < 1 ? brief(value).replace('B', 'G') : grouped(value));
  return section('what-if', 'What to change in the chip',
    note('Each row changes one figure by 10%, or by the least step above that, and is timed again. The gains don\'t add up.'),
    table([
      {title: 'Figure', kind: 'text', value: (one) => one.field},
      {title: 'Change', value: (one) => one.after / one.before - 1,
       show: (share, one) => `${one.before < 1 ? duration(one.before) : figureOf(one.before)}, ${signed(share)}`},
      {title: 'Throughput', value: (one) => one.gain, show: signed},
      {title: '1 / latency', value: (one) => one.latency_gain, show: signed},
      {title: 'mm²', value: (one) => one.area_mm2 || null, show: (area) => `+${area.toFixed(1)}`},
      {title: 'Gain for 10 mm²', value: (one) => (one.area_mm2 > 0 ? 10 * one.gain / one.area_mm2 : null), show: signed},
      {title: 'Program', kind: 'text', value: (one) => (one.is_recompiled ? 'compiled again' : 'the same')},
    ], changes));
}
