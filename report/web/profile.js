// The page of one run: the verdict, and then each view.

const profile = readData('profile');
const notes = readData('notes');
const comparison = readData('comparison');

// A figure of the JSON report, by its key there.
function total(key, show = grouped) {
  const value = key.split('.').reduce((object, name) => object[name], profile);
  return el('span', {'data-key': key, title: `${key}: ${value}`}, show(value));
}

const figure = (label, value, ...remark) => box('figure', note(label), el('strong', {}, value), note(remark));

function verdict() {
  const {memory, fits} = profile;
  const onTiles = memory.tile_bytes - memory.peak_tile_bytes;
  const [spare, where] = fits || onTiles < 0
    ? [onTiles, 'on the worst tile']
    : [memory.remote_capacity_bytes - memory.remote_bytes, profile.has_dram ? 'in DRAM' : 'in remote memory'];
  const ifItFitted = fits ? '' : ', if it fitted';
  return box('columns',
    figure('Fit', el('span', {class: fits ? 'good' : 'bad'}, fits ? 'Fits' : 'Does not fit'),
      `${bytes(Math.abs(spare))} ${fits ? 'to spare' : 'too much'} ${where}`),
    figure('Worst tile', total('memory.peak_tile_bytes', bytes),
      `${percent(memory.peak_tile_bytes / memory.tile_bytes)} of `, total('memory.tile_bytes', bytes),
      ', on tile ', total('memory.worst_tile', String)),
    figure(`Latency${ifItFitted}`, total('seconds', duration), 'an estimated ', total('cycles.total'), ' cycles',
      profile.not_timed.length > 0 && `, not counting ${profile.not_timed.join(' or ')}`),
    figure(`Throughput${ifItFitted}`, [total('runs_per_second', rate), ' runs/s'],
      'in the steady state. One run reaches ', total('utilisation', percent), ' of the peak MAC rate'));
}

function adviceView() {
  const bases = {checked: 'checked', bound: 'a bound'};
  return notes.advice.length > 0 && section('advice', 'What to change in the model',
    el('ol', {class: 'advice columns'}, notes.advice.map(({change, gain, basis, reason}) => el('li', {},
      el('p', {}, el('strong', {}, change)),
      el('p', {}, gain, el('span', {class: 'basis'}, bases[basis])),
      note(reason)))));
}

function cyclesBar() {
  const phases = [...PHASES].reverse().filter((phase) => profile.cycles[phase] > 0);
  const all = sum(phases.map((phase) => profile.cycles[phase]));
  return [
    el('h3', {}, 'The critical path of one run'),
    box('bar', phases.map((phase) =>
      el('div', {style: `background: var(--${phase}); width: ${100 * profile.cycles[phase] / all}%`}))),
    legend(phases.map((phase) => [
      phase, `${phaseName(phase)} `, total(`cycles.${phase}`), ` (${percent(profile.cycles[phase] / all)})`,
    ])),
  ];
}

function busyView() {
  const used = Object.keys(RESOURCES).filter((key) => profile.busy[key] > 0);
  return [
    el('h3', {}, 'How busy each resource is, in the steady state'),
    box('columns', used.map((key) => box('stack',
      note(`${RESOURCES[key].name} `, total(`busy.${key}`, percent)),
      box('bar', el('div', {style: `background: var(--${RESOURCES[key].color}); width: ${100 * profile.busy[key]}%`}))))),
  ];
}

// The views of one chip at a time, starting with the fullest.
function chipViews(names) {
  const peaks = profile.details.map((chip) => chip.memory.peak_tile_bytes);
  const [tiles, memory] = [box('stack'), box('stack')];
  const choice = el('select', {'aria-label': 'Chip', onchange: show},
    names.map((name, i) => el('option', {}, `${name}: ${bytes(peaks[i])}`)));
  function show() {
    const chip = profile.details[choice.selectedIndex];
    tiles.replaceChildren(...tilesView(chip));
    if (chip.network) tiles.append(networkView(chip, chip.clock_hz / profile.runs_per_second));
    memory.replaceChildren(...memoryView(chip));
  }
  choice.selectedIndex = peaks.indexOf(most(peaks));
  show();
  return [
    el('section', {id: 'tiles'}, box('row', el('h2', {}, 'Tiles'), names.length > 1 && choice), tiles),
    section('memory', 'Memory', memory),
  ];
}

function lossView(losses) {
  const from = Math.min(0, least(losses));
  const yAxis = {from, to: from + (1.05 * (most(losses) - from) || 1), title: 'Loss', show: brief};
  const xAxis = {from: 0, to: losses.length, whole: true, title: 'Training step', show: grouped};
  return section('loss', 'Loss',
    note(`From ${losses[0].toPrecision(4)} to ${losses.at(-1).toPrecision(4)}, by step ${grouped(losses.length)}.`),
    plot('Loss by step', xAxis, yAxis, (pen, x, y) => {
      const points = losses.map((loss, i) => [x(i + 1), y(loss)]);
      drawLine(pen, points, 'compute', {width: 1.5});
      drawDots(pen, [{x: points.at(-1)[0], y: points.at(-1)[1], color: 'compute'}]);
      return (left) => {
        const at = indexAt(x, left);
        return at in losses && `Step ${at + 1}: ${losses[at].toPrecision(4)}`;
      };
    }));
}

const listView = (id, title, items) =>
  items.length > 0 && section(id, title, el('ul', {}, items.map((item) => el('li', {}, item))));

function showProfile() {
  const onDevice = profile.details.length > 0;
  const names = profile.details.map(
    (_, i) => `${profile.stages.length === 0 && profile.details.length > 1 ? 'Segment' : profile.shards > 1 ? 'Stage' : 'Chip'} ${i}`);
  const chips = profile.chips > 1 ? ` on each of ${profile.chips} chips` : '';
  const aside = profile.io_tiles > 0 ? `, with ${profile.io_tiles} set aside for transfers` : '';
  showPage(notes.title || 'Report',
    onDevice ? `${profile.target}, ${grouped(profile.tiles)} tiles${chips}${aside}`
             : 'All of the model is on the host, which counts no cycles',
    profile.prefill && languageView(profile, readData('curves')),
    onDevice && [
      verdict(), el('p', {id: 'validation', class: 'faint'}, `Accuracy: ${profile.validation}.`),
      rollupsView(profile.rollups), costsView(), profile.fits && whatIfView(profile.what_if), adviceView(),
    ],
    listView('sharing', 'How the chips share the model', profile.sharing ? [profile.sharing] : []),
    listView('decisions', profile.fits ? 'What was done to fit' : 'What was tried to fit',
      profile.decisions.filter((decision) => decision !== profile.sharing)),
    notes.losses.length > 0 && lossView(notes.losses),
    comparison && comparisonView(comparison),
    onDevice && [
      chipViews(names),
      section('timeline', 'Time', cyclesBar(), busyView(), timelineView(profile, names)),
      section('layers', 'Layers', layersTable(profile)),
      rooflineView(profile),
    ],
    listView('host', 'On the host', profile.host_ops.map((name, i) => `${name}: ${profile.host_op_reasons[i]}`)),
    listView('warnings', 'Warnings', [...new Set([...profile.warnings, ...comparison?.warnings ?? []])]));
}

showProfile();
