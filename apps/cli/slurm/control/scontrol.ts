import type { BerthClient, Input } from '#client';
import { BerthError, own } from '#contracts';
import type { Target } from '../job-ids.js';
import { refuse } from '../messages.js';
import { Options, splitList, Syntax } from '../options/getopt.js';
import { timeLimitMs, wholeNumber } from '../options/values.js';
import { checkClusters } from '../reports/job-filter.js';
import { forEachTarget, outlastOwnSignal, targetsNamed } from './each-job.js';
import { show } from './show.js';

const SYNTAX = new Syntax('scontrol [OPTIONS] show|requeue|hold|release|update ...', [
  'all|a',
  'clusters|M=',
  'details|d',
  'oneliner|o',
  'quiet|Q',
]);
const ELSEWHERE: Record<string, string> = { nodename: '"berth drain" and "berth undrain" change a node' };

type Act = (client: BerthClient, target: Target) => Promise<unknown>;
type Update = Omit<Input<'job.update'>, 'job'>;

function wholeJob({ job, tasks }: Target): string {
  return tasks ? refuse('is not supported for one task of an array: name the whole array') : job;
}

async function requeue(client: BerthClient, { job, tasks }: Target): Promise<void> {
  try {
    await client.command('job.requeue', { job, tasks });
  } catch (error) {
    if (!(error instanceof BerthError) || error.code !== 'job-ended') throw error;
    refuse(`${error.message}; "berth retry" runs it again, under a new id`);
  }
}

const ACTS: Record<string, Act> = {
  requeue,
  hold: (client, target) => client.command('job.hold', { job: wholeJob(target) }),
  uhold: (client, target) => client.command('job.hold', { job: wholeJob(target) }),
  release: (client, target) => client.command('job.release', { job: wholeJob(target) }),
};

/** A time limit with a sign is added to the job's. */
const UPDATES: Record<string, (typed: string, timeoutMs: number) => Update> = {
  arraytaskthrottle: (typed) => ({ maxRunning: wholeNumber(typed) }),
  nice: (typed) => ({ priority: 0 - wholeNumber(typed) }),
  priority: (typed) => ({ priority: wholeNumber(typed) }),
  timelimit(typed, timeoutMs) {
    const [, sign, time = typed] = /^([+-])(?!1$)(.*)/.exec(typed) ?? [];
    const limitMs = sign ? timeoutMs + Number(`${sign}1`) * timeLimitMs(time) : timeLimitMs(time);
    return sign && (!timeoutMs || limitMs <= 0)
      ? refuse(`TimeLimit: ${typed} leaves the job no limit to keep`)
      : { timeout: `${limitMs}ms` };
  },
};

function updateOf(words: string[]): { ids: string[]; act: Act } {
  const pairs = words
    .join(' ')
    .replace(/\b(job(?:id)?) (?=\d)/i, '$1=')
    .split(' ')
    .map((word) => {
      const [, key = word, sign = '', value = ''] = /^(\w+)([+-]?)=(.*)$/s.exec(word) ?? [];
      return { key, name: key.toLowerCase(), value: sign + value };
    });
  const isId = ({ name }: { name: string }): boolean => name === 'jobid' || name === 'job';
  const changes = pairs
    .filter((pair) => !isId(pair))
    .map(({ key, name, value }) => {
      const change =
        own(UPDATES, name) ??
        refuse(
          `update: ${key} is not supported: ${own(ELSEWHERE, name) ?? 'use TimeLimit, Priority, Nice or ArrayTaskThrottle, or "berth update"'}`,
        );
      return (timeoutMs: number) => change(value, timeoutMs);
    });
  const act: Act = async (client, target) => {
    const job = wholeJob(target);
    const { timeoutMs = 0 } = (await client.query('job.get', { job })).spec;
    return client.command(
      'job.update',
      Object.assign({ job }, ...changes.map((change) => change(timeoutMs))) as Input<'job.update'>,
    );
  };
  return { ids: pairs.filter(isId).map(({ value }) => value), act };
}

export async function scontrol(words: string[]): Promise<number | undefined> {
  const { given, rest } = SYNTAX.read(words);
  const options = new Options(given);
  checkClusters(options);
  const [typed = '', ...args] = rest;
  const verb = typed.toLowerCase();
  if (verb === 'show') return show(args, options);
  const unsupported = (): never =>
    refuse(
      `${typed ? `${typed} is not supported` : 'no command is given'}: use show, requeue, hold, release or update`,
    );
  const { ids, act } =
    verb === 'update'
      ? updateOf(args)
      : { ids: args.map((id) => id.replace(/^job(id)?=/i, '')), act: own(ACTS, verb) ?? unsupported() };
  if (ids.length === 0) refuse(`${verb}: no job is named`);
  outlastOwnSignal();
  const { client, targets, exitCode } = await targetsNamed(ids.flatMap(splitList));
  return (await forEachTarget(targets, (target) => act(client, target))) || exitCode;
}
