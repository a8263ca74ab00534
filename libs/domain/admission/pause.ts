import type { Pause, WorkerView } from '#contracts';

/** What the ledger knows of a worker. */
export interface WorkerState {
  admitsWhenIdle: boolean;
  /** The ledger shows no attempt there. The worker itself may still be finishing one. */
  idle: boolean;
  pause?: Pause;
  withheldBytes?: number;
}

/** The pause is over, and reservations of `withheldBytes` or more stay away. */
export interface Resumption {
  withheldBytes?: number;
}

/** A worker that cannot read its free memory declines nothing for load. */
function hasRoom(view: Pick<WorkerView, 'freeBytes'>, neededBytes: number): boolean {
  return view.freeBytes === undefined || view.freeBytes >= neededBytes;
}

function lift(worker: WorkerState, pause: Pause, view: WorkerView): Resumption | undefined {
  const { neededBytes = 0 } = pause;
  if (pause.reason !== 'load' || hasRoom(view, neededBytes)) return {};
  if (worker.admitsWhenIdle && worker.idle) return {};
  // Waiting will not help, since none of the memory in use is ours; but smaller work may still fit.
  if (!worker.admitsWhenIdle && pause.idle) return { withheldBytes: neededBytes };
  return view.holding === 0 ? {} : undefined;
}

/** What a keepalive on the worker's current connection changes, if anything. */
export function afterKeepalive(
  worker: WorkerState,
  connection: string,
  view: WorkerView,
): Resumption | undefined {
  const { pause, withheldBytes } = worker;
  const stillWithheld =
    withheldBytes === undefined || worker.admitsWhenIdle || hasRoom(view, withheldBytes)
      ? undefined
      : withheldBytes;
  if (!pause) return stillWithheld === withheldBytes ? undefined : {};
  if (connection === pause.connection && view.version <= pause.viewVersion) return undefined;
  const lifted = lift(worker, pause, view);
  if (!lifted) return undefined;
  const smallest = Math.min(lifted.withheldBytes ?? Infinity, stillWithheld ?? Infinity);
  return smallest === Infinity ? {} : { withheldBytes: smallest };
}

/** The live veto: whether the worker's last report says that it would decline this reservation. */
export function isVetoed(
  { admitsAny, reportedBytes }: { admitsAny?: boolean; reportedBytes?: number | undefined },
  neededBytes: number,
): boolean {
  return !admitsAny && reportedBytes !== undefined && reportedBytes < neededBytes;
}
