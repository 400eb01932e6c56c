// What each chip does when.

// In their order within a step.
const PHASES = ['sync', 'chip_link', 'host', 'exchange', 'compute'];
// A layer may also be bound by DRAM, which is a part of the phase `host`.
const phaseName = (phase) =>
  ({chip_link: 'links', remote: 'DRAM', host: profile.has_dram ? 'DRAM or host' : 'host'})[phase] ?? phase;
const RESOURCES = {
  tiles: {name: 'Tiles', color: 'compute'},
  network: {name: 'Network', color: 'exchange'},
  memory: {name: 'Remote', color: 'constant'},
  host: {name: 'Host', color: 'host'},
  chip_link: {name: 'Links', color: 'chip_link'},
};
const LANE_LEFT = 96;

const stepCycles = ({steps}, at) => steps.runs[at] * sum(PHASES.map((phase) => steps[phase][at]));
const programCycles = (chip) => sum(chip.steps.runs.map((_, at) => stepCycles(chip, at)));

// A lane is slices in order, each with a start, an end, a color and a text.
function phaseSlices(chip) {
  const slices = [];
  let now = 0;
  chip.steps.runs.forEach((runs, at) => {
    for (const phase of PHASES) {
      const cycles = chip.steps[phase][at];
      if (cycles * runs === 0) continue;
      const text = `${chip.layer_names[chip.steps.layer[at]]}\nStep ${at}: ${phaseName(phase)}, ` +
        `${grouped(cycles)} cycles${runs > 1 ? `, ${grouped(runs)} times` : ''}`;
      slices.push({start: now, end: now += cycles * runs, color: phase, text});
    }
  });
  return slices;
}

// Where several slices share a column of pixels, each colour gets its share of the height.
function drawLane(pen, slices, x, [left, right], top, height) {
  const shares = new Map(['compute', 'exchange', 'host', 'chip_link', 'sync', 'constant', 'code']
    .map((color) => [color, new Float32Array(right - left)]));
  for (const slice of slices) {
    const [from, to] = [Math.max(x(slice.start), left), Math.min(x(slice.end), right)];
    for (let column = Math.floor(from); column < to; ++column) {
      shares.get(slice.color)[column - left] += Math.max(0, Math.min(to, column + 1) - Math.max(from, column));
    }
  }
  const filled = new Float32Array(right - left);
  for (const [color, columns] of shares) {
    pen.fillStyle = colorOf(color);
    columns.forEach((share, i) => {
      const room = Math.min(share, 1 - filled[i]);
      if (room > 0) pen.fillRect(left + i, top + height * (1 - (filled[i] += room)), 1, height * room);
    });
  }
  for (const {start, end, label} of slices) {
    if (!label || x(end) < left || x(start) > right) continue;
    const [from, to] = [Math.max(x(start), left), Math.min(x(end), right)];
    if (to - from > 4) drawLine(pen, [[to, top], [to, top + height]], 'card', {width: 2});
    if (pen.measureText(label).width + 4 < to - from) {
      drawText(pen, label, (from + to) / 2, top + height / 2, 'center', 'card');
    }
  }
}

// Dragging zooms in, and a double click out.
function lanesChart(label, lanes, laneHeight) {
  const pitch = laneHeight + 8;
  const whole = {from: 0, to: Math.max(1, most(lanes.map(({slices}) => most([0, ...slices.map(({end}) => end)])))), whole: true};
  let axis = whole;
  let cycleAt = null;
  let drag = null;
  const canvas = surface(label, lanes.length * pitch + 18, (pen, width) => {
    const span = [LANE_LEFT, Math.max(LANE_LEFT + 1, Math.floor(width) - 26)];
    const x = scaleOf(axis, ...span);
    cycleAt = scaleOf({from: span[0], to: span[1]}, axis.from, axis.to);
    const bottom = lanes.length * pitch;
    for (const tick of ticksOf(axis, width / 110)) {
      drawLine(pen, [[x(tick), 0], [x(tick), bottom]], 'line');
      const half = pen.measureText(grouped(tick)).width / 2;
      drawText(pen, grouped(tick), Math.min(x(tick), width - half), bottom + 10, 'center');
    }
    drawText(pen, 'Cycle', 0, bottom + 10);
    lanes.forEach(({name, slices}, i) => {
      drawText(pen, name, 0, i * pitch + laneHeight / 2, 'left', 'text');
      drawLane(pen, slices, x, span, i * pitch, laneHeight);
    });
    if (drag) {
      pen.globalAlpha = 0.25;
      pen.fillStyle = colorOf('text');
      pen.fillRect(drag[0], 0, drag[1] - drag[0], bottom);
    }
    return (left, top) => left >= span[0] && lanes[Math.floor(top / pitch)]?.slices.find(
      ({start, end}) => start <= cycleAt(left) && cycleAt(left) < end)?.text;
  });
  canvas.style.cursor = 'col-resize';
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = [event.offsetX, event.offsetX];
  };
  canvas.onpointermove = (event) => {
    if (!drag) return;
    drag[1] = event.offsetX;
    canvas.redraw();
  };
  canvas.onpointerup = () => {
    if (drag && most(drag) - least(drag) > 4) {
      const [from, to] = [Math.max(cycleAt(least(drag)), 0), Math.min(cycleAt(most(drag)), whole.to)];
      if (to - from >= 10) axis = {...whole, from, to};
    }
    drag = null;
    canvas.redraw();
  };
  canvas.ondblclick = () => {
    axis = whole;
    canvas.redraw();
  };
  return canvas;
}

// One run: a lane for each resource of each chip, under one for the critical path.
function resourcesView(profile, names) {
  const critical = [];
  const lanes = [];
  const stages = Math.max(profile.stages.length, 1);
  let origin = 0;
  let end = 0;
  profile.details.forEach((chip, index) => {
    // A segment starts when the one before it has ended.
    if (profile.stages.length === 0 || index % stages === 0) origin = end;
    const all = chip.activities;
    const own = new Map();
    all.resource.forEach((resource, i) => {
      const {name, color} = RESOURCES[resource];
      const batch = profile.micro_batches > 1 && all.micro_batch[i] >= 0 ? `${all.micro_batch[i]}` : '';
      const slice = {
        start: origin + all.start[i], end: origin + all.end[i], color, label: resource === 'tiles' && batch,
        text: `${names[index]}, ${name.toLowerCase()}: ${grouped(all.end[i] - all.start[i])} cycles` +
          `${batch && ` of micro-batch ${batch}`}\nFrom ${chip.layer_names[chip.steps.layer[all.step[i]]]}`,
      };
      end = Math.max(end, slice.end);
      if (!own.has(resource)) own.set(resource, []);
      own.get(resource).push(slice);
      if (all.is_critical[i]) critical.push({...slice, label: ''});
    });
    for (const [resource, {name}] of Object.entries(RESOURCES)) {
      const prefix = names.length > 1 ? `${names[index]} ` : '';
      if (own.has(resource)) lanes.push({name: prefix + (prefix ? name.toLowerCase() : name), slices: own.get(resource)});
    }
  });
  const drawn = profile.details[0].activities.micro_batches;
  return [
    el('h3', {}, profile.micro_batches > 1 ? "One batch's micro-batches through the pipeline" : 'One run, by resource'),
    lanesChart('Resources over time', [{name: 'Critical path', slices: critical}, ...lanes], 18),
    drawn < profile.micro_batches && note(`Drawn with ${drawn} of its ${grouped(profile.micro_batches)} micro-batches.`),
  ];
}

const stagesTable = ({stages}) => table([
  {title: 'Chip', kind: 'text', value: (stage) => stages.indexOf(stage)},
  {title: 'Starts at', kind: 'name', value: (stage) => stage.first_layer},
  {title: 'Cycles a micro-batch', value: (stage) => stage.cycles, show: grouped},
  {title: 'Cycles once a batch', value: (stage) => stage.once_cycles, show: grouped},
  {title: 'Worst tile', value: (stage) => stage.peak_tile_bytes, show: bytes},
], stages);

function timelineView(profile, names) {
  const lanes = profile.details.map((chip, i) => ({name: names[i], slices: phaseSlices(chip)}));
  const repeats = profile.details.some((chip) => chip.steps.runs.some((runs) => runs > 1));
  return [
    resourcesView(profile, names),
    profile.stages.length > 0 && stagesTable(profile),
    el('h3', {}, lanes.length > 1 ? "Each chip's program, by itself" : 'What the tiles do or wait for'),
    lanesChart('Phases over time', lanes, lanes.length > 1 ? 40 : 72),
    note('Drag to zoom in, and double-click to zoom out.',
      repeats && ' A step that repeats is drawn once, as long as all of its runs.',
      profile.replicas > 1 && ` Each of the ${profile.replicas} replicas does the same.`),
  ];
}
