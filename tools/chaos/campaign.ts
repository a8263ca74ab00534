import type { Injector, Stage } from './injector.js';
import { KINDS, LEADER, planFaults, WORKERS, type Fault, type Kind } from './plan.js';

const AT_ONCE = 5;
/** These change Postgres's files or databases, which a second fault would leave half done. */
const ALONE: Kind[] = ['restore', 'full-disk'];
/** A cluster that is never up proves little, so a fault waits a while for some commands to get through. */
const BREATHER_MS = 3000;
const COMMANDS_BETWEEN = 4;

export interface Extent {
  seed: number;
  faults: number;
  durationMs: number;
}

/** What a fault keeps others from. A clock may jump whatever else befalls its process. */
const holdOf = ({ kind, target }: Fault): string => (kind === 'jump-clock' ? `clock of ${target}` : target);

/** Injects the planned faults, a few at a time, and gives how many there were of each kind. */
export async function runCampaign(
  stage: Stage,
  injector: Injector,
  { seed, faults, durationMs }: Extent,
  say: (line: string) => void,
): Promise<Map<Kind, number>> {
  const { cluster, workload, history, disk } = stage;
  const kinds = KINDS.filter((kind) => disk || kind !== 'full-disk');
  const counts = new Map(kinds.map((kind) => [kind, 0]));
  const active = new Map<string, Promise<unknown>>();
  const plan = planFaults(seed, kinds);
  const startedAtMs = performance.now();

  const leader = async (): Promise<string> => {
    const second = await Promise.race([cluster.metric('gcs-2', 'berth_gcs_leading'), active.get('gcs-2')]);
    return second === 1 ? 'gcs-2' : 'gcs';
  };
  const freeWorkers = (): string[] => WORKERS.filter((name) => !active.has(name));
  /** One worker is always spared, so that lost tasks have somewhere to run again. */
  const mustWait = (fault: Fault): boolean =>
    active.size >= (ALONE.includes(fault.kind) ? 1 : AT_ONCE) ||
    (WORKERS.includes(holdOf(fault)) ? freeWorkers().length <= 1 : active.has(holdOf(fault)));
  const inject = async (fault: Fault): Promise<void> => {
    try {
      await injector[fault.kind](fault);
      counts.set(fault.kind, (counts.get(fault.kind) ?? 0) + 1);
    } catch (error) {
      history.problems.push(`${fault.kind} ${fault.target}: ${String(error)}`);
    }
    active.delete(holdOf(fault));
  };

  for (let index = 1; index <= faults && performance.now() - startedAtMs < durationMs; index++) {
    const fault = plan.next().value;
    await workload.progresses(COMMANDS_BETWEEN, BREATHER_MS);
    if (fault.target === LEADER) fault.target = await leader();
    while (mustWait(fault)) await Promise.race(active.values());
    if (active.has(holdOf(fault))) fault.target = freeWorkers()[0] ?? fault.target;
    const seconds = ((performance.now() - startedAtMs) / 1000).toFixed(1).padStart(6);
    const what = `${fault.kind} ${fault.target}${fault.variant && `, ${fault.variant}`}`;
    say(`${seconds}s  #${index} ${what}  (${history.commands.length} commands so far)`);
    active.set(holdOf(fault), inject(fault));
    if (ALONE.includes(fault.kind)) await active.get(holdOf(fault));
  }
  await Promise.all(active.values());
  return counts;
}
