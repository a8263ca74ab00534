import { GENESIS, UnreadableEvent, type Cursor, type EventFormat, type StoredEvent } from '#contracts';
import { chain } from './chain.js';
import type { EventStore } from './store.js';

/** A page is folded in one go, and the leader's lease must be renewed between pages. */
const PAGE_BYTES = 2 ** 20;

/** How a state is made from one store's snapshots and events. */
export interface Fold<State, Event extends StoredEvent> {
  format: EventFormat<Event>;
  empty(): State;
  /** Throws, or gives nothing, for a snapshot of another version. */
  restore(chunks: string[]): State | undefined | Promise<State>;
  evolve(state: State, event: NoInfer<Event>): void;
}

export interface Loaded<State> {
  state: State;
  /** Of the last event in the state. */
  cursor: Cursor;
  /** Where the replay began. */
  snapshotPosition: number;
  /** The latest snapshot, if it could not be used. */
  discarded?: { position: number; err?: unknown };
}

/** The state at `position`: the latest snapshot, and the events after it. Throws UnreadableEvent. */
export async function loadState<State, Event extends StoredEvent>(
  store: EventStore,
  position: number,
  fold: Fold<State, Event>,
): Promise<Loaded<State>> {
  const loaded = await fromSnapshot(store, position, fold);
  let { cursor } = loaded;
  while (cursor.position < position) {
    const bounds = { maxBytes: PAGE_BYTES, maxEntries: position - cursor.position };
    const entries = await store.read(cursor.position, bounds);
    if (entries.length === 0)
      throw new Error(`the store ends at ${cursor.position}, before its head at ${position}`);
    for (const entry of entries) {
      cursor = chain(cursor, entry.text);
      if (cursor.hash !== entry.hash)
        throw new UnreadableEvent(cursor.position, 'the event was changed or removed; restore a backup');
      evolveOrThrow(fold, loaded.state, fold.format.decode(entry));
    }
  }
  return { ...loaded, cursor };
}

function evolveOrThrow<State, Event extends StoredEvent>(
  fold: Fold<State, Event>,
  state: State,
  event: Event,
): void {
  try {
    fold.evolve(state, event);
  } catch (error) {
    throw new UnreadableEvent(
      event.position,
      `the event is ${event.type} version ${event.version}, and this release cannot apply it (${String(error)}); upgrade Berth`,
    );
  }
}

/** A snapshot is only a cache, so the replay begins at the first event if it is unusable. */
async function fromSnapshot<State, Event extends StoredEvent>(
  store: EventStore,
  atMost: number,
  fold: Fold<State, Event>,
): Promise<Loaded<State>> {
  const start = { state: fold.empty(), cursor: GENESIS, snapshotPosition: 0 };
  const header = await store.findSnapshot(atMost);
  if (!header) return start;
  const { position } = header;
  const chunks: string[] = [];
  for (let index = 0; index < header.chunks; index++) {
    const chunk = await store.snapshotChunk(position, index);
    if (chunk === undefined) return { ...start, discarded: { position } };
    chunks.push(chunk);
  }
  try {
    const state = await fold.restore(chunks);
    return state
      ? { state, cursor: header, snapshotPosition: position }
      : { ...start, discarded: { position } };
  } catch (err) {
    return { ...start, discarded: { position, err } };
  }
}
