export interface WorkerLoad {
  shuttingDown: boolean;
  /** Attempts that are admitted, running or still uploading their output. */
  holding: number;
  maxTasks: number;
  admitsWhenIdle?: boolean;
}

export type Decline = { idle: boolean } & (
  { reason: 'shutting-down' | 'task-limit' } | { reason: 'load'; neededBytes: number; freeBytes: number }
);

/** Why a worker refuses an attempt, or undefined if it admits it. Memory is read only if it can matter. */
export function declineOf(
  worker: WorkerLoad,
  neededBytes: number,
  readFreeBytes: () => number | undefined,
): Decline | undefined {
  const idle = worker.holding === 0;
  if (worker.shuttingDown) return { reason: 'shutting-down', idle };
  if (worker.holding >= worker.maxTasks) return { reason: 'task-limit', idle };
  if (neededBytes === 0 || (idle && worker.admitsWhenIdle)) return undefined;
  const freeBytes = readFreeBytes();
  // Without a figure the ledger's reservations are all there is; declining would be for good.
  if (freeBytes === undefined || freeBytes >= neededBytes) return undefined;
  return { reason: 'load', idle, neededBytes, freeBytes };
}
