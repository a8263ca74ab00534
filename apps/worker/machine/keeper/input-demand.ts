/** What a keeper has last asked of its task's standard input. It asks once, and again after each write. */
export class InputDemand {
  private offset: number | undefined;
  private isClosed = false;
  private readonly waiters: ((offset: number | undefined) => void)[] = [];

  /** Without an offset, nothing is wanted ever again. */
  want(offset: number | undefined): void {
    this.isClosed ||= offset === undefined;
    this.offset = this.isClosed ? undefined : offset;
    for (const resolve of this.waiters.splice(0)) resolve(this.offset);
  }

  next(): Promise<number | undefined> {
    if (this.isClosed || this.offset !== undefined) return Promise.resolve(this.offset);
    return new Promise((resolve) => this.waiters.push(resolve));
  }

  /** Whether a write is wanted, which is then no longer so. The keeper may have gone on to another task. */
  take(): boolean {
    const isWanted = this.offset !== undefined;
    this.offset = undefined;
    return isWanted;
  }
}
