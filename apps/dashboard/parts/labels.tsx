import type { ReactNode } from 'react';
import { formatAge } from '#contracts';
import { useNowMs } from '../live/time.js';
import { useHref, type Parameters } from '../shell/route.js';
import { formatInstant, formatWord } from './format.js';

type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'held' | 'idle';

const WORDS: [Tone, string[]][] = [
  ['good', ['ALIVE', 'SUCCEEDED', 'CREATED']],
  ['busy', ['RUNNING', 'STARTING', 'ALLOCATED', 'REQUESTED']],
  [
    'warn',
    [
      'PENDING',
      'DRAINING',
      'DRAINED',
      'RESCHEDULING',
      'STOPPING',
      'LOST',
      'GROUP_MOVED',
      'GANG_STOPPED',
      'PREEMPTED',
      'REQUEUED',
    ],
  ],
  ['bad', ['DEAD', 'FAILED', 'OOM', 'TIMEOUT', 'NODE_LOST', 'START_FAILED']],
  ['held', ['PAUSED', 'QUARANTINED', 'HELD']],
];

export function toneOf(state: string): Tone {
  return WORDS.find(([, states]) => states.includes(state))?.[0] ?? 'idle';
}

export function Badge({ state, children }: { state: string; children?: ReactNode }): ReactNode {
  return <span className={`badge ${toneOf(state)}`}>{children ?? formatWord(state)}</span>;
}

export function Ago({ atMs }: { atMs: number }): ReactNode {
  return (
    <time dateTime={new Date(atMs).toISOString()} title={formatInstant(atMs)}>
      {formatAge(useNowMs() - atMs)} ago
    </time>
  );
}

const SECTION_OF = { node: 'cluster', job: 'jobs', group: 'groups' };

interface LinkProps {
  to: keyof typeof SECTION_OF;
  name: string;
  parameters?: Parameters;
  children?: ReactNode;
}

/** From a page that shows the past, it leads to the same moment. */
export function Link({ to, name, parameters, children }: LinkProps): ReactNode {
  const href = useHref(`${SECTION_OF[to]}/${encodeURIComponent(name)}`, parameters);
  return (
    <a href={href} title={`${formatWord(to)} ${name}`}>
      {children ?? name}
    </a>
  );
}
