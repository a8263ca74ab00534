import type { AttemptCgroups } from './attempt-cgroups.js';
import type { FileJournal } from './file-journal.js';
import type { Keeper } from './keeper/keeper.js';
import {
  descendantsOf,
  groupLeadersAmong,
  identify,
  isAlive,
  killOrphans,
  markerOf,
  signalAll,
} from './processes.js';

/** Finds and signals an attempt's processes without the help of its keeper. */
export class TreeMembers {
  leaderPid: number | undefined;

  constructor(
    private readonly context: { lock: string; journal: FileJournal; cgroups?: AttemptCgroups },
    private readonly attempt: string,
    private readonly keeper: () => Keeper | undefined,
  ) {}

  /** Parents come before their children. */
  list(): number[] {
    const keeper = this.keeper()?.identity;
    // Without /proc, the leader's process group is all that can be found.
    if (!keeper) return this.leaderPid === undefined ? [] : [-this.leaderPid];
    const members = isAlive(keeper) ? descendantsOf([keeper.pid]) : [];
    this.noteLeaders(members);
    return members;
  }

  signal(signal: NodeJS.Signals): void {
    const members = this.list();
    // Or else the keeper takes the rest for leftovers when the leader exits, and gives them no grace period.
    if (signal === 'SIGTERM' && members.length > 0) this.keeper()?.signal('SIGUSR1');
    if (signal === 'SIGKILL') this.context.cgroups?.kill(this.attempt);
    // Parents stop first, and go on or die last, as under a keeper. One that ran meanwhile would see its children die.
    if (signal === 'SIGKILL') signalAll(members, 'SIGSTOP');
    signalAll(signal === 'SIGCONT' || signal === 'SIGKILL' ? members.reverse() : members, signal);
    this.keeper()?.signal('SIGCONT');
  }

  /** For a keeper that is gone. Resolves once nothing of the attempt is running. */
  async killOrphans(): Promise<void> {
    const { cgroups, journal, lock } = this.context;
    cgroups?.kill(this.attempt);
    const { keeper, leader, groupLeaders = [] } = journal.noteOf(this.attempt);
    // Release 0.1.0 marked tasks with the journal's id.
    const markers = [lock, ...(keeper ? [journal.id] : [])].map((owner) => markerOf(owner, this.attempt));
    await killOrphans(markers, leader ? [leader, ...groupLeaders] : groupLeaders);
  }

  /** Should the keeper be killed, these find even the processes that have cleared their environment. */
  private noteLeaders(members: number[]): void {
    const { journal } = this.context;
    const { leader, groupLeaders: noted = [] } = journal.noteOf(this.attempt);
    if (!leader && this.leaderPid !== undefined && members.includes(this.leaderPid))
      journal.note(this.attempt, { leader: identify(this.leaderPid) });
    const groupLeaders = groupLeadersAmong(members.filter((pid) => pid !== this.leaderPid));
    if (groupLeaders.some(({ pid }) => !noted.some((each) => each.pid === pid)))
      journal.note(this.attempt, { groupLeaders });
  }
}
