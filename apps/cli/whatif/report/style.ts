import { markup } from './markup.js';

/** The dashboard's greys. The two runs differ in lightness as well as hue, for print and for the colour-blind. */
export const STYLE = markup`
:root { color-scheme: light dark; --page: #f5f6f8; --surface: #fff; --line: #e1e4ea; --text: #1a2130; --muted: #5e687a;
  --before: #e09a1a; --after: #2160c4; --better: #17734a; --worse: #bd2f35; }
@media (prefers-color-scheme: dark) {
  :root { --page: #0f1218; --surface: #171b23; --line: #282e3a; --text: #e4e8ef; --muted: #98a2b4;
    --before: #b87a14; --after: #8dbcfa; --better: #5cc794; --worse: #f4868a; }
}
* { box-sizing: border-box; }
body { max-width: 1120px; margin: 0 auto; padding: 28px 20px 48px; background: var(--page); color: var(--text);
  font: 14px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums; }
h1, h2, p, ul { margin: 0; }
h1, p, li { overflow-wrap: anywhere; }
h1 { font-size: 24px; line-height: 1.3; margin-bottom: 4px; }
h2 { font-size: 15px; }
p, small, thead th { color: var(--muted); }
ul { padding-left: 18px; }
li + li { margin-top: 4px; }
main { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 14px; margin-top: 20px; }
section { padding: 14px 18px; border: 1px solid var(--line); border-radius: 10px; background: var(--surface); break-inside: avoid; }
section header { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 16px; }
section > div { margin-top: 8px; overflow-x: auto; }
.wide, .tiles { grid-column: 1 / -1; }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 14px; }
.tiles h2 { color: var(--muted); font-size: 13px; font-weight: 500; }
.tiles strong { font-size: 26px; }
.before { --run: var(--before); }
.after, .single .before { --run: var(--after); }
.better { color: var(--better); }
.worse { color: var(--worse); }
.key span { margin-left: 14px; }
.key span::before { content: ''; display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 2px; background: var(--run); }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 5px 0 5px 14px; text-align: right; font-weight: 400; white-space: nowrap; }
th:first-child { padding-left: 0; text-align: left; }
tbody tr { border-top: 1px solid var(--line); }
small { font-size: 12px; }
svg { display: block; width: 100%; min-width: 420px; }
.wide svg { min-width: 820px; }
text { fill: var(--muted); font-size: 11.5px; }
text.name { fill: var(--text); }
rect { fill: var(--run); }
path { fill: none; }
.grid { stroke: var(--line); }
.line { stroke: var(--run); stroke-width: 1.5; stroke-linejoin: round; }
.area { fill: var(--run); opacity: 0.18; }
.ceiling { stroke: var(--run); stroke-dasharray: 5 4; }
@media (max-width: 860px) { main { grid-template-columns: minmax(0, 1fr); } }
`;
