import type { ReactNode } from 'react';
import { useParameter } from '../shell/route.js';
import { Choice } from './controls.js';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const HOUR = { key: '', title: '1 hour', periodMs: HOUR_MS };
const PERIODS = [
  { key: '5m', title: '5 min', periodMs: HOUR_MS / 12 },
  HOUR,
  { key: '1d', title: '1 day', periodMs: DAY_MS },
  { key: '7d', title: '1 week', periodMs: 7 * DAY_MS },
  { key: '30d', title: '30 days', periodMs: 30 * DAY_MS },
  { key: 'all', title: 'All', periodMs: 10_000 * DAY_MS },
];

/** How far back the page's charts go. */
export function usePeriod(): (typeof PERIODS)[number] {
  const [typed] = useParameter('period');
  return PERIODS.find(({ key }) => key === typed) ?? HOUR;
}

export function PeriodChoice(): ReactNode {
  const [, setKey] = useParameter('period');
  const options = PERIODS.map(({ key, title }): [string, string] => [key, title]);
  return <Choice label="Period" value={usePeriod().key} onChange={setKey} options={options} />;
}
