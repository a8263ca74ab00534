import { createHash } from 'node:crypto';
import type { DeviceAnswer, DeviceQuestion } from '#domain/placement';
import type { Cancel } from '#runtime';
import type { DeviceSearch } from './ports.js';

const MAX_FINDINGS = 20_000;

/** `hard`: a quick search did not settle it, and no long one has run. */
export type Finding = 'hard' | 'running' | DeviceAnswer;

/** Equal for questions that have the same answers, as long as the device classes stay as they are. */
export function questionKey({ node, inventory, problem }: DeviceQuestion): string {
  const stocks = problem.stocks.map(({ device, freeMillis, open, capacityLeft }) =>
    [device.key, freeMillis, open, ...(capacityLeft?.values() ?? [])].join(),
  );
  const asked = JSON.stringify([problem.claims, problem.gpu]);
  const text = [node, inventory, asked, ...stocks, ...problem.countersLeft.values()].join(' ');
  return createHash('sha256').update(text).digest('base64');
}

/** The long searches of one lane: of a job, and of any others that ask for just the same. */
export class Hunt {
  readonly findings = new Map<string, Finding>();
  /** With the node that each is on. */
  readonly running = new Map<DeviceSearch, string>();
  /** Of the budget. */
  spentMs = 0;
  /** Since the overall duration was last reported. */
  unreportedMs = 0;
  /** Quick searches that ran out of steps in the present try. */
  exhausted = 0;
  /** The present or last try left a node unsearched. */
  skipped = false;
  /** The present or last try met a timeout. */
  timedOut = false;
  retries = 0;
  cancelRetry: Cancel | undefined;

  note(key: string, finding: Finding): void {
    this.findings.set(key, finding);
    if (this.findings.size > MAX_FINDINGS) this.findings.delete(this.findings.keys().next().value ?? '');
  }

  forgetTimeouts(): void {
    for (const [key, finding] of this.findings)
      if (typeof finding === 'object' && 'cause' in finding && finding.cause === 'timed-out')
        this.findings.set(key, 'hard');
  }

  refill(): void {
    this.spentMs = 0;
    this.cancelRetry?.();
    this.cancelRetry = undefined;
  }
}
