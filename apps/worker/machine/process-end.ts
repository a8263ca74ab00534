import { constants } from 'node:os';
import { getSystemErrorMap } from 'node:util';
import { formatBytes } from '#contracts';
import type { ProcessEnd } from '../core/index.js';
import type { CgroupUsage } from './attempt-cgroups.js';
import type { KeeperResult } from './keeper/protocol.js';

const MESSAGE_LENGTH = 2000;
const SHOWN_LENGTH = 500;

export function startFailure(message: string): ProcessEnd {
  const cleaned = message.slice(0, MESSAGE_LENGTH).replace(/\0|\p{Surrogate}/gu, '?');
  return { reason: 'START_FAILED', message: cleaned };
}

/** What was to be run. An adopted attempt does not know. */
export interface Invocation {
  program?: string;
  cwd?: string;
}

function describeFailure(
  step: Exclude<Extract<KeeperResult, { kind: 'failed' }>['step'], 'lease'>,
  errno: number,
  invocation: Invocation,
): string {
  const quoted = (text: string | undefined): string | undefined =>
    text && JSON.stringify(text.slice(0, SHOWN_LENGTH));
  const action = {
    fork: 'make a process',
    cgroup: "enter the attempt's cgroup",
    user: 'become the task user',
    folder: `enter the folder ${quoted(invocation.cwd) ?? 'of the job'}`,
    program: `run ${quoted(invocation.program) ?? 'the program'}`,
  }[step];
  const [code = 'errno', cause = errno] = getSystemErrorMap().get(-errno) ?? [];
  return `cannot ${action}: ${cause} (${code})`;
}

function exitOf(status: number): Pick<ProcessEnd, 'exitCode' | 'signal'> {
  const number = status & 0x7f;
  if (number === 0) return { exitCode: status >> 8 };
  return {
    signal: Object.entries(constants.signals).find(([, each]) => each === number)?.[0] ?? `SIG${number}`,
  };
}

/** Puts together what the keeper saw, if it lived to tell, and what a cgroup or the samples show. */
export function processEnd(
  result: KeeperResult | undefined,
  usage: CgroupUsage,
  invocation: Invocation,
): ProcessEnd {
  if (result?.kind === 'failed')
    return result.step === 'lease'
      ? { reason: 'LOST', message: 'its lease lapsed before it started' }
      : startFailure(describeFailure(result.step, result.errno, invocation));
  const measured = {
    ...(result && exitOf(result.status)),
    cpuMs: usage.cpuMs ?? result?.cpuMs,
    peakMemoryBytes: usage.peakBytes,
  };
  if (usage.oomKilled && result?.status !== 0) return { reason: 'OOM', ...measured };
  if (result?.unheard)
    return { reason: 'LOST', ...measured, message: "it stayed paused for the worker's --unheard-timeout" };
  if (!result || result.abandoned)
    return { reason: 'LOST', ...measured, message: 'the worker died under it' };
  if (result.unstoredBytes === 0) return { reason: 'EXITED', ...measured };
  const message = `${formatBytes(result.unstoredBytes)} of output could not be written to the node's disk`;
  return { reason: 'EXITED', ...measured, message };
}
