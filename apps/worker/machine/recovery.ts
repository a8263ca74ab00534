import { setTimeout as delay } from 'node:timers/promises';
import type { Host } from '#runtime';
import type { JournalEntry } from '../core/index.js';
import type { FileJournal } from './file-journal.js';
import type { WorkerFolder } from './folder.js';
import { memo } from './journal-format.js';
import type { FoundKeeper, KeeperFolder } from './keeper/keeper-folder.js';
import { askKeeper, type Survivor } from './keeper/keeper.js';
import {
  descendantsOf,
  factsOf,
  isAlive,
  markedAttempts,
  type ProcessIdentity,
  signalAll,
} from './processes.js';
import { decodeAs } from './read-text.js';
import { spooledAttempts } from './spool.js';

const POLL_MS = 50;
/** After this many polls, a keeper that was told to go is not waited for. */
const PATIENT_POLLS = 40;

interface Recovery {
  host: Host;
  folder: WorkerFolder;
  journal: FileJournal;
  keepers: KeeperFolder;
}

const isSame = (one: ProcessIdentity, other: ProcessIdentity | undefined): boolean =>
  one.pid === other?.pid && one.ticks === other.ticks && one.boot === other.boot;

/** Resolves once the keeper and its task are gone. */
async function killKeeper(keeper: ProcessIdentity): Promise<void> {
  // It then kills its task, and leaves a result that says so.
  if (isAlive(keeper)) for (const signal of ['SIGTERM', 'SIGCONT'] as const) signalAll([keeper.pid], signal);
  for (let polls = 0; isAlive(keeper); polls++) {
    if (polls >= PATIENT_POLLS) {
      const members = descendantsOf([keeper.pid]).filter((pid) => factsOf(pid));
      signalAll(members.length > 0 ? members : [keeper.pid], 'SIGKILL');
    }
    await delay(POLL_MS);
  }
}

/** The journal was copied from a folder whose tasks are not this worker's to follow, to kill or to report. */
function isCopy({ journal }: Recovery, found: FoundKeeper[]): boolean {
  if (journal.hadAnotherLock) return true;
  return journal.entries().some(({ attempt }) => {
    const { keeper } = journal.noteOf(attempt);
    return keeper && isAlive(keeper) && !found.some(({ identity }) => isSame(identity, keeper));
  });
}

/** Gives the attempt that the keeper runs, if it has one and can be taken over. */
async function accountFor(
  recovery: Recovery,
  { identity, hasSocket }: FoundKeeper,
): Promise<[string, Survivor][]> {
  const { host, journal, keepers } = recovery;
  const hello = hasSocket ? await askKeeper(keepers, identity) : undefined;
  const said = decodeAs(memo, hello?.memo ?? '');
  if (said) {
    const { entry, ...noted } = said;
    journal.restore(entry, true);
    journal.note(entry.attempt, { keeper: identity, ...noted });
    return [[entry.attempt, { identity, talks: true }]];
  }
  // One that cannot say what it runs is followed only on the word of a whole journal.
  const noted = journal
    .entries()
    .findLast(({ attempt, ended }) => !ended && isSame(identity, journal.noteOf(attempt).keeper));
  if (noted && !hello && !journal.incomplete) return [[noted.attempt, { identity, talks: false }]];
  if (isAlive(identity)) host.log.warn({ keeper: identity.pid }, 'ending a keeper whose task is not known');
  await killKeeper(identity);
  return [];
}

/**
 * Makes the journal list all that earlier workers of this folder left, and gives the keepers that still run.
 *
 * The cluster takes an attempt that `hello` does not list for gone, and the journal may be in any state. So the
 * truth is taken from the machine: keepers by their titles, tasks by their markers, results by their files. It is
 * read in that order, since a keeper that exits meanwhile leaves one of the other two.
 */
export async function recover(recovery: Recovery): Promise<Map<string, Survivor>> {
  const { host, folder, journal, keepers } = recovery;
  const found = keepers.find();
  const copied = isCopy(recovery, found);
  if (copied && !journal.hadAnotherLock) journal.disown();
  const survivors = new Map((await Promise.all(found.map((each) => accountFor(recovery, each)))).flat());
  const unknown = (attempt: string, startedAtMs = host.clock.now()): JournalEntry => ({
    attempt,
    memoryBytes: 0,
    graceMs: 0,
    startedAtMs,
  });
  for (const attempt of markedAttempts(folder.lock)) journal.restore(unknown(attempt), true);
  for (const { attempt, hasResult, startedAtMs } of spooledAttempts(folder.spool))
    // An idle keeper stores its last result when its worker dies, so that one shows no gap in the journal.
    if (hasResult || !copied) journal.restore(unknown(attempt, startedAtMs), false);
  return survivors;
}
