import { own, type Resources } from '#contracts';

/** What has been given out of a node or a bundle. */
export class Tally {
  private cpuMillis = 0;
  private memoryBytes = 0;
  private custom: Map<string, number> | undefined;

  add({ cpuMillis, memoryBytes, custom }: Resources, sign: 1 | -1): void {
    this.cpuMillis += sign * cpuMillis;
    this.memoryBytes += sign * memoryBytes;
    for (const name in custom)
      (this.custom ??= new Map<string, number>()).set(
        name,
        (this.custom.get(name) ?? 0) + sign * (custom[name] ?? 0),
      );
  }

  /** Says what is given beyond `capacity`, if anything. */
  excess(capacity: Resources): string | undefined {
    if (this.cpuMillis > capacity.cpuMillis)
      return `${this.cpuMillis / 1000} cores of ${capacity.cpuMillis / 1000}`;
    if (this.memoryBytes > capacity.memoryBytes)
      return `${this.memoryBytes} bytes of memory of ${capacity.memoryBytes}`;
    for (const [name, millis] of this.custom ?? []) {
      const limit = own(capacity.custom, name) ?? 0;
      if (millis > limit) return `${millis / 1000} ${name} of ${limit / 1000}`;
    }
    return undefined;
  }
}
