// Elements, numbers and tables. Strings become text nodes here, and never markup.
'use strict';

function readData(id) {
  const script = document.getElementById(id);
  return script && JSON.parse(script.textContent);
}

const flatten = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith('on')) node[key] = value;
    else node.setAttribute(key, value);
  }
  for (const child of flatten(children)) node.append(child);
  return node;
}

const box = (classes, ...children) => el('div', {class: classes}, children);
const note = (...children) => el('p', {class: 'faint'}, children);
const swatch = (color) => el('span', {class: 'swatch', style: `background: var(--${color})`});
const legend = (entries) =>
  box('row', entries.map(([color, ...label]) => el('span', {}, swatch(color), label)));
const section = (id, title, ...children) => el('section', {id}, el('h2', {}, title), children);

function showPage(title, subtitle, ...parts) {
  document.title = `${title} - Tilewright`;
  const header = el('header', {}, el('h1', {}, title), note(subtitle));
  document.querySelector('main').replaceChildren(header, ...flatten(parts));
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

const wholeFormat = new Intl.NumberFormat('en-US', {maximumFractionDigits: 0});
const shortFormat = new Intl.NumberFormat('en-US', {notation: 'compact', maximumSignificantDigits: 3});
const grouped = (value) => wholeFormat.format(value);
const percent = (share) => `${(100 * (share || 0)).toFixed(1)}%`;
const brief = (value) =>
  value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential(0) : shortFormat.format(value);
const rate = (value) => (value >= 100 ? grouped(value) : value.toPrecision(3));

function bytes(count) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let unit = 0;
  for (; count >= 1024 && unit + 1 < units.length; ++unit) count /= 1024;
  // Ties go to the even digit, as in the summary.
  const digits = unit === 0 || count >= 100 ? 0 : 1;
  const scaled = count * 10 ** digits;
  const rounded = Math.round(scaled) - (scaled % 2 === 0.5 ? 1 : 0);
  return `${(rounded / 10 ** digits).toFixed(digits)} ${units[unit]}`;
}

function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return seconds >= 1e-3 ? `${(seconds * 1e3).toFixed(2)} ms` : `${(seconds * 1e6).toFixed(1)} µs`;
}

function joules(energy) {
  if (energy >= 1) return `${energy.toFixed(2)} J`;
  return energy >= 1e-3 ? `${(energy * 1e3).toFixed(2)} mJ` : `${(energy * 1e6).toFixed(2)} µJ`;
}

// A long name wraps after a slash or a dot, and not within a word.
const wrapping = (name) => name.split(/(?<=[/.])/).flatMap((part) => [part, el('wbr', {})]);

// A column has a `title`, a `value` of a row to sort by and, if it needs them, a way to `show`
// that value, a `kind` for its style and a `total`. Rows are added as they scroll into view.
function table(columns, rows, {sortBy = -1, filter = ''} = {}) {
  const BATCH = 200;
  const collator = new Intl.Collator('en', {numeric: true});
  const cell = (tag, column, ...content) => el(tag, {class: column.kind ?? 'number'}, content);
  const body = el('tbody', {});
  let descending = true;
  let wanted = '';
  let listed = [];

  function showMore() {
    for (const row of listed.slice(body.children.length, body.children.length + BATCH)) {
      body.append(el('tr', {}, columns.map((column) => {
        const value = column.value(row) ?? null;
        const show = column.show ?? (column.kind === 'name' ? wrapping : (plain) => plain);
        return cell('td', column, value === null ? '–' : show(value, row));
      })));
    }
  }

  function compare(a, b) {
    const [x, y] = [a, b].map((row) => columns[sortBy].value(row) ?? null);
    if (x === null || y === null) return (x === null) - (y === null);
    return (typeof x === 'string' ? collator.compare(x, y) : x - y) * (descending ? -1 : 1);
  }

  function refresh() {
    const matches = (value) => typeof value === 'string' && value.toLowerCase().includes(wanted);
    listed = rows.filter((row) => !wanted || columns.some((column) => matches(column.value(row))));
    if (sortBy >= 0) listed.sort(compare);
    heads.forEach((head, i) => head.setAttribute(
      'aria-sort', i !== sortBy ? 'none' : descending ? 'descending' : 'ascending'));
    body.replaceChildren();
    scroller.scrollTop = 0;
    showMore();
  }

  const heads = columns.map((column, i) => cell('th', column, el('button', {
    onclick() {
      descending = i === sortBy ? !descending : !column.kind;
      sortBy = i;
      refresh();
    },
  }, column.title)));
  const totals = columns.some((column) => column.total) &&
    el('tfoot', {}, el('tr', {}, columns.map((column) => cell('td', column, column.total))));
  const scroller = el('div', {
    class: 'scroll',
    onscroll() {
      if (scroller.scrollTop + 3 * scroller.clientHeight > scroller.scrollHeight) showMore();
    },
  }, el('table', {}, el('thead', {}, el('tr', {}, heads)), body, totals));
  const search = filter && el('input', {
    type: 'search', placeholder: filter, 'aria-label': filter,
    oninput() {
      wanted = search.value.toLowerCase();
      refresh();
    },
  });
  refresh();
  return box('stack', search, scroller);
}
