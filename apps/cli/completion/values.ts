// What a flag or argument can be. Most say so by their placeholder, as `<file>`, `<job>` and `<node>` do.
import { Option, type Argument, type Command } from 'commander';
import { USAGE_KEYS, type BerthClient } from '#client';
import {
  drainReason,
  eventData,
  formatCommandLine,
  jobState,
  objectKind,
  role,
  signalName,
  strategy,
} from '#contracts';
import { connect } from '../connect.js';
import { pathOf } from '../help.js';
import { TOP_ORDERS } from '../jobs/top-table.js';
import { isLoginExposed } from '../login/login-file.js';

export interface Offer {
  word: string;
  meaning?: string;
}

type Source = (typed: string) => Promise<Offer[]>;
export type Values = 'files' | 'folders' | Source;

/** A key press must not hang on a cluster that does not answer. */
const ANSWER_WITHIN_MS = 1000;
const MAX_JOBS = 100;

function fixed(words: readonly string[]): Source {
  return async () => words.map((word) => ({ word }));
}

type Call = { signal: AbortSignal; retryForMs: number };

function live(ask: (client: BerthClient, call: Call, typed: string) => Promise<Offer[]>): Source {
  return async (typed) => {
    // Reading the file would mend it, with a warning that nobody sees.
    if (isLoginExposed()) return [];
    try {
      return await ask(
        await connect(),
        { signal: AbortSignal.timeout(ANSWER_WITHIN_MS), retryForMs: 0 },
        typed,
      );
    } catch {
      return [];
    }
  };
}

const either =
  (...sources: Source[]): Source =>
  async (typed) =>
    (await Promise.all(sources.map((source) => source(typed)))).flat();

function jobsIn(states?: readonly (typeof jobState.options)[number][]): Source {
  return live(async (client, call, typed) => {
    const filter = { states: states && [...states], search: typed || undefined, limit: MAX_JOBS };
    const { jobs } = await client.query('job.list', filter, call);
    return jobs.flatMap((job) => {
      const { id, name, state } = job;
      const tell = (about: string): string => `${state.toLowerCase()}: ${about}`;
      return [
        { word: id, meaning: tell(name ?? formatCommandLine(job)) },
        ...(name ? [{ word: name, meaning: tell(id) }] : []),
      ];
    });
  });
}

const unfinishedJobs = jobsIn(['PENDING', 'RUNNING']);
/** An old job that still runs is not among the newest. */
const jobs = either(unfinishedJobs, jobsIn());
const nodes = live(async (client, call) => {
  const offers: Offer[] = [];
  let after: string | undefined;
  do {
    const { tiles, next } = await client.query('cluster.map', { after }, call);
    for (const { name, state } of tiles) offers.push({ word: name, meaning: state.toLowerCase() });
    after = next;
  } while (after);
  return offers;
});
const groups = live(async (client, call) => {
  const page = await client.query('group.list', { limit: 1000 }, call);
  return page.groups.map(({ name }) => ({ word: name, meaning: 'a group' }));
});
const projects = live(async (client, call) => {
  const { rows } = await client.shares({}, call);
  return rows.flatMap(({ project, terms }) => (project && terms ? { word: project } : []));
});
const tokens = live(async (client, call) => {
  const page = await client.query('token.list', { limit: 1000 }, call);
  return page.tokens.map(({ name, role }) => ({ word: name, meaning: role }));
});

/** By placeholder, or else by the name of the flag. */
const BY_NAME = new Map<string, Values>([
  ['file', 'files'],
  ['command', 'files'],
  ...['dir', 'folder', 'path'].map((name) => [name, 'folders'] as const),
  ['job', jobs],
  ['node', nodes],
  ['group', groups],
  ['project', projects],
  ['token', tokens],
  ['state', fixed(jobState.options.map((state) => state.toLowerCase()))],
  ['strategy', fixed(strategy.options)],
  ['role', fixed(role.options)],
  ['signal', fixed(signalName.options)],
  ['kind', fixed(objectKind.options)],
  ['type', fixed(Object.keys(eventData))],
]);

/** Where a name alone says too little. */
export const BY_PLACE = new Map<string, Values>([
  ...['cancel', 'attach', 'exec', 'forward', 'top', 'update', 'hold', 'release', 'signal'].map(
    (name) => [`${name} job`, unfinishedJobs] as const,
  ),
  ['why job', either(jobs, groups)],
  ['audit history name', either(jobs, groups, nodes)],
  ['group show name', groups],
  ['group remove name', groups],
  ['run --each-format', fixed(['lines', 'csv', 'json'])],
  ['run --mount', 'files'],
  ['run --image', fixed(['docker://', 'oci:', 'oci-archive:', 'docker-archive:', 'dir:'])],
  ['top --sort', fixed(TOP_ORDERS)],
  ...['usage', 'audit usage'].map((name) => [`${name} --by`, fixed(USAGE_KEYS)] as const),
  ['drain --reason', fixed(drainReason.exclude(['shutdown']).options)],
  ['service name', async (typed) => fixed((await import('#local-cluster')).SERVICE_NAMES)(typed)],
]);

/** Such as `drain --reason` or `group show name`. */
export function placeName(command: Command, of: Option | Argument): string {
  return `${pathOf(command).replace(/^berth /, '')} ${of instanceof Option ? of.long : of.name()}`;
}

export function valuesOf(command: Command, of: Option | Argument): Values | undefined {
  if (of.argChoices) return fixed(of.argChoices);
  const placeholder = of instanceof Option ? (/[<[](.*)[>\]]/.exec(of.flags)?.[1] ?? '') : of.name();
  const flag = placeholder === 'name' ? of.name() : '';
  return BY_PLACE.get(placeName(command, of)) ?? BY_NAME.get(placeholder) ?? BY_NAME.get(flag);
}
