export interface Stranger {
  terminate(): void;
}

/**
 * Bounds what all sockets together can make the gateway hold before they have shown a token. Past the bound
 * the largest are dropped, not the latest, so that a crowd of them keeps no ordinary worker out.
 */
export class Strangers {
  private readonly held = new Map<Stranger, number>();
  private totalBytes = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly dropped: (count: number) => void,
  ) {}

  add(stranger: Stranger): void {
    this.held.set(stranger, 0);
  }

  /** Does nothing for a socket that was released. */
  charge(stranger: Stranger, bytes: number): void {
    const before = this.held.get(stranger);
    if (before === undefined) return;
    this.held.set(stranger, before + bytes);
    this.totalBytes += bytes;
    if (this.totalBytes > this.maxBytes) this.shed();
  }

  release(stranger: Stranger): void {
    this.totalBytes -= this.held.get(stranger) ?? 0;
    this.held.delete(stranger);
  }

  /** Down to half, so that sorting is rare. */
  private shed(): void {
    const before = this.held.size;
    for (const [stranger] of [...this.held].sort(([, a], [, b]) => b - a)) {
      if (this.totalBytes <= this.maxBytes / 2) break;
      this.release(stranger);
      stranger.terminate();
    }
    this.dropped(before - this.held.size);
  }
}
