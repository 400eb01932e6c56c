// Where the time goes, summed by module, op type and repeated block.

// One row of the tree. Its children are built when it is first opened.
function groupRow(group, label, isOpen = false) {
  const line = [
    el('span', {class: 'label'}, label(group)),
    box('bar', el('div', {style: `background: var(--compute); width: ${100 * group.share}%`})),
    ...[percent(group.share), grouped(group.cycles), group.macs ? percent(group.utilisation) : '–', joules(group.energy)]
      .map((text) => el('span', {class: 'number'}, text)),
  ];
  if (group.children.length === 0) return box('branch leaf', line);
  const node = el('details', {}, el('summary', {class: 'branch'}, line));
  const fill = () => node.children.length === 1 &&
    node.append(box('twigs', group.children.map((child) => groupRow(child, label, isOpen && child.share > 0.5))));
  node.ontoggle = fill;
  node.open = isOpen;
  if (isOpen) fill();
  return node;
}

function rollupsView(rollups) {
  const MOST = 500;
  const counted = (group) => (group.count > 1 ? `${group.name} × ${group.count}` : group.name);
  const views = [
    ['Module', rollups.by_module, (group) => group.name],
    ['Op type', rollups.by_op, counted],
    ['Repeated block', rollups.by_block, counted],
    ['Repeated layer', rollups.by_layer, (group) => `${counted(group)} (${group.op})`],
  ].filter(([, groups], i) => groups.length > (i === 0 && groups[0]?.children.length === 0 ? 1 : 0));
  if (views.length === 0) return false;
  const tree = box('scroll tree');
  const choice = el('select', {'aria-label': 'Group by', onchange: show}, views.map(([title]) => el('option', {}, title)));
  function show() {
    const [title, groups, label] = views[choice.selectedIndex];
    tree.replaceChildren(
      box('branch leaf faint', el('span', {class: 'label'}, title), el('span', {}),
        ['Share', 'Cycles', 'Utilisation', 'Energy'].map((text) => el('span', {class: 'number'}, text))),
      ...groups.slice(0, MOST).map((group) => groupRow(group, label, group.share > 0.5)));
  }
  show();
  return el('section', {id: 'rollups'}, box('row', el('h2', {}, 'Where the time goes'), choice), tree);
}
