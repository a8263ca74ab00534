import { LIMITS, type ScalingEvent } from '#contracts';
import { emptyFleet, evolveFleet, restoreFleet, type Fleet } from '#domain/scaling';
import type { EventStore } from '#runtime';

async function latestSnapshot(store: EventStore, head: number): Promise<[Fleet, number] | undefined> {
  const header = await store.findSnapshot(head);
  if (!header) return undefined;
  const chunks: string[] = [];
  for (let index = 0; index < header.chunks; index++) {
    const chunk = await store.snapshotChunk(header.position, index);
    if (chunk === undefined) return undefined;
    chunks.push(chunk);
  }
  const fleet = restoreFleet(chunks);
  return fleet && [fleet, header.position];
}

/** The fleet as of the position `head`, and where the snapshot that it started from was taken. */
export async function loadFleet(
  store: EventStore,
  head: number,
): Promise<{ fleet: Fleet; snapshotAt: number }> {
  const [fleet, snapshotAt] = (await latestSnapshot(store, head)) ?? [emptyFleet(), 0];
  for (let position = snapshotAt; position < head;) {
    const entries = await store.read(position, { maxBytes: LIMITS.pageBytes, maxEntries: head - position });
    if (entries.length === 0) throw new Error(`the store has no event after position ${position}`);
    for (const entry of entries) evolveFleet(fleet, JSON.parse(entry.text) as ScalingEvent);
    position += entries.length;
  }
  return { fleet, snapshotAt };
}
