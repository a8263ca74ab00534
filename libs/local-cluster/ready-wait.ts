// How long `berth up` waits for what, and what it says meanwhile.
import { BerthError, formatDuration } from '#contracts';
import { isAlive, isFrozen, logTail } from '#servers';
import type { ClusterFolder, RunningProcess } from './folder.js';
import { READY_TIMEOUT_MS } from './local-cluster.js';

const QUIET_MS = 5000;
const FROZEN_CHECK_MS = 500;
/** The supervisor wakes a frozen process that it must restart, which takes a moment. */
const FROZEN_TIMEOUT_MS = 5000;
/** A process that ran before has no data to load, so it has less excuse than one that starts. */
const RUNNING_TIMEOUT_MS = 45_000;

export class ReadyWait {
  private readonly startedAtMs: number;
  private checkedAtMs = -Infinity;
  private frozen: RunningProcess | undefined;
  private waiting: { name: string; isFrozen: boolean; sinceMs: number; isTold: boolean } | undefined;

  constructor(
    private readonly folder: ClusterFolder,
    /** The processes that ran before this wait. */
    private readonly earlier: readonly RunningProcess[],
    private readonly tell: (news: string) => void = () => undefined,
    private readonly now = (): number => performance.now(),
  ) {
    this.startedAtMs = now();
  }

  /** Whether the cluster is ready, given what the supervisor awaits. Throws when it is time to give up. */
  isOver(awaited: string | undefined): boolean {
    const nowMs = this.now();
    // A frozen process passes for ready at first, and later makes others look like the cause.
    if (!awaited || nowMs - this.checkedAtMs >= FROZEN_CHECK_MS) {
      this.frozen = this.folder.read('processes')?.running.find(isFrozen);
      this.checkedAtMs = nowMs;
    }
    const { frozen } = this;
    const name = frozen?.name ?? awaited;
    if (!name) return true;
    if (this.waiting?.name !== name || this.waiting.isFrozen !== !!frozen)
      this.waiting = { name, isFrozen: !!frozen, sinceMs: nowMs, isTold: false };
    const waitedMs = nowMs - this.waiting.sinceMs;
    if (!this.waiting.isTold && (frozen || waitedMs >= QUIET_MS)) {
      this.waiting.isTold = true;
      this.tell(
        `waiting for ${name}${frozen ? ', which is frozen' : ` to be ready; its log is ${this.folder.logFile(name)}`}`,
      );
    }
    if (frozen && waitedMs >= FROZEN_TIMEOUT_MS)
      throw new BerthError(
        'timeout',
        `gave up waiting for ${name}, whose process is frozen. ` +
          `Wake it with "kill -CONT ${frozen.pid}", or have it replaced with "kill -9 ${frozen.pid}"; then run "berth up" again`,
      );
    const old =
      waitedMs >= RUNNING_TIMEOUT_MS && this.earlier.find((one) => one.name === name && isAlive(one));
    if (!old && nowMs - this.startedAtMs < READY_TIMEOUT_MS) return false;
    const file = this.folder.logFile(name);
    const advice = old
      ? ` If it hangs, have it replaced with "kill -9 ${old.pid}", and run "berth up" again.`
      : '';
    throw new BerthError(
      'timeout',
      `gave up waiting for ${name}, which is not ready after ${formatDuration(waitedMs)}.${advice} The end of ${file}:\n${logTail(file)}`,
    );
  }
}
