import { BerthError, type LedgerEvent } from '#contracts';
import { createGroup, removeGroup } from '../cluster/index.js';
import type { Agenda, Timer } from './agenda.js';
import type { PastGroup, PastJob } from './history.js';
import type { MemoryLedger } from './memory-ledger.js';
import type { TaskOutcome } from './outcome.js';
import { requeue } from './tracker.js';

interface LiveGroup {
  readonly past: PastGroup;
  readonly outcome: TaskOutcome;
  timer?: Timer;
  /** It has been held for as long as it really was. */
  isOver?: boolean;
}

/** Stands in for the owners of groups. Each is held for as long as it really was, and then until its last job ends. */
export class Groups {
  readonly live = new Map<string, LiveGroup>();
  /** By group: how many of its jobs are yet to come or to end. */
  private readonly jobsLeft = new Map<string, number>();

  constructor(
    private readonly ledger: MemoryLedger,
    private readonly agenda: Agenda,
    jobs: readonly PastJob[],
  ) {
    for (const { spec } of jobs) if (spec.group !== undefined) this.count(spec.group, 1);
  }

  create(past: PastGroup, outcome: TaskOutcome): void {
    const { id: name, project, strategy, priority, bundles } = past;
    try {
      this.ledger.decide((context) => createGroup(context, project, { name, strategy, priority, bundles }));
      outcome.eligibleMs = past.submitMs;
      this.live.set(name, { past, outcome });
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      outcome.unfinished = `it was refused: ${error.message}`;
    }
  }

  /** A job of the group has ended, or was refused. */
  jobGone(name: string): void {
    this.count(name, -1);
    this.agenda.at(this.ledger.nowMs, 'end', () => this.removeIfOver(name));
  }

  remove(name: string): void {
    const group = this.ledger.cluster.groups.get(name);
    if (group) this.ledger.decide((context) => removeGroup(context, group));
  }

  see({ type, data }: LedgerEvent): void {
    const group = 'group' in data && data.group !== undefined && this.live.get(data.group);
    if (!group) return;
    const { nowMs } = this.ledger;
    const { past, outcome } = group;
    if (type === 'group.placed' && outcome.lastStartMs === undefined) {
      outcome.startMs ??= nowMs;
      outcome.lastStartMs = nowMs;
      if (past.heldMs === undefined) return;
      group.timer = this.agenda.at(nowMs + past.heldMs, 'end', () => {
        group.isOver = true;
        this.removeIfOver(past.id);
      });
    } else if (type === 'group.yielded' || type === 'group.preempted') {
      this.agenda.cancel(group.timer);
      group.isOver = false;
      requeue(outcome, nowMs, 'preempted');
    } else if (type === 'group.removed') {
      this.agenda.cancel(group.timer);
      this.live.delete(past.id);
      if (outcome.lastStartMs === undefined) outcome.unfinished = 'it was removed while it waited';
      else outcome.endMs = nowMs;
    }
  }

  private count(name: string, change: number): void {
    this.jobsLeft.set(name, (this.jobsLeft.get(name) ?? 0) + change);
  }

  private removeIfOver(name: string): void {
    if (this.live.get(name)?.isOver && !this.jobsLeft.get(name)) this.remove(name);
  }
}
