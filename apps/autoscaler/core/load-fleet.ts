import { scalingFormat } from '#contracts';
import { emptyFleet, evolveFleet, restoreFleet, type Fleet } from '#domain/scaling';
import { loadState, type EventStore } from '#runtime';

/** The fleet as of the position `head`, and where the snapshot that it started from was taken. */
export async function loadFleet(
  store: EventStore,
  head: number,
): Promise<{ fleet: Fleet; snapshotAt: number }> {
  const fold = { format: scalingFormat, empty: emptyFleet, restore: restoreFleet, evolve: evolveFleet };
  const { state, snapshotPosition } = await loadState(store, head, fold);
  return { fleet: state, snapshotAt: snapshotPosition };
}
