import type { QueryClient } from '@tanstack/react-query';
import type { BerthClient } from '#client';
import { BerthError, type Cursor } from '#contracts';
import { Store } from './store.js';
import { setClock, sleep, untilVisible } from './time.js';

const WAIT_MS = 10_000;
const RETRY_MS = 1000;
const SHORTEST_REST_MS = 400;
/** Rests this many times as long as a refresh took, so that a large or busy cluster is asked less often. */
const REST_FACTOR = 3;
const LONGEST_REST_MS = 5000;

export interface Beat {
  state: 'connecting' | 'live' | 'reconnecting';
  position: number;
}

/** Follows the head of the ledger, and has the page refreshed whenever it moves. */
export class Pulse extends Store<Beat> {
  constructor(
    private readonly client: BerthClient,
    private readonly queries: QueryClient,
  ) {
    super({ state: 'connecting', position: 0 });
  }

  /** Returns on `signal`, and throws once the session is refused. */
  async follow(signal: AbortSignal): Promise<void> {
    let head: Cursor | undefined;
    while (!signal.aborted) {
      try {
        const wasLive = this.value.state === 'live';
        const after = head?.position ?? Number.MAX_SAFE_INTEGER;
        const input = { after, hash: head?.hash, limit: 1, waitMs: head && wasLive ? WAIT_MS : undefined };
        ({ head } = await this.client.query('events.list', input, { signal, retryForMs: 0 }));
        this.set({ state: 'live', position: head.position });
        await Promise.all([
          setClock(this.client, signal),
          (head.position !== after || !wasLive) && this.refreshAndRest(),
        ]);
      } catch (error) {
        const code = error instanceof BerthError && error.code;
        if (code === 'unauthenticated') throw error;
        if (code === 'diverged') {
          // The ledger was restored from a backup, so even what was read of the past may be untrue.
          head = undefined;
          void this.queries.resetQueries();
        }
        this.set({ ...this.value, state: 'reconnecting' });
        await sleep(RETRY_MS);
      }
      await untilVisible();
    }
  }

  private async refreshAndRest(): Promise<void> {
    const startedAtMs = performance.now();
    await Promise.race([
      this.queries.invalidateQueries({}, { cancelRefetch: false }),
      sleep(LONGEST_REST_MS),
    ]);
    const restMs = REST_FACTOR * (performance.now() - startedAtMs);
    await sleep(Math.min(Math.max(restMs, SHORTEST_REST_MS), LONGEST_REST_MS));
  }
}
