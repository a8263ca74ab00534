import type { Cancel, Host } from '#runtime';
import { START_MS, type World } from './world.js';

/** Where a program runs. It outlasts the processes that run there. */
export interface Address {
  readonly name: string;
  /** Its wall clock is ahead by the sum of these. The first is seconds at most. */
  skewMs: number;
  leapMs?: number;
}

/** What the product logs at the level of an error when nothing is wrong with it. */
const EXPECTED_ERROR = /restored from an older backup/;

/** One run of a program. Once it is dead nothing of it runs again; while it is frozen, everything waits. */
export class Process {
  alive = true;
  readonly host: Host;
  /** Told whether the kernel lived to close the process's sockets. */
  readonly onExit = new Set<(closesSockets: boolean) => void>();
  private frozenUntilMs = 0;
  private suspendedUntilMs = 0;
  private suspendedMs = 0;
  private readonly backlog: (() => void)[] = [];

  constructor(
    private readonly world: World,
    readonly address: Address,
  ) {
    const startedAtMs = world.nowMs;
    this.host = {
      clock: {
        now: () => START_MS + world.nowMs + address.skewMs + (address.leapMs ?? 0),
        elapsedMs: () => world.nowMs - startedAtMs - this.suspendedMs,
        after: (delayMs, run) => this.afterAwake(delayMs, run),
      },
      log: {
        info: (fields, message) => this.log(fields, message, false),
        warn: (fields, message) => this.log(fields, message, false),
        error: (fields, message) => this.log(fields, message, !EXPECTED_ERROR.test(message)),
      },
      randomId: (length) => world.random.id(length),
    };
  }

  get name(): string {
    return this.address.name;
  }

  after(delayMs: number, run: () => void): Cancel {
    let cancelled = false;
    const cancel = this.world.after(delayMs, () =>
      this.handle(() => {
        if (!cancelled) run();
      }),
    );
    return () => {
      cancelled = true;
      cancel();
    };
  }

  /** Now, or in order once it has thawed. */
  handle(run: () => void): void {
    if (!this.alive) return;
    if (this.backlog.length === 0 && this.world.nowMs >= this.frozenUntilMs) return run();
    this.backlog.push(run);
    if (this.backlog.length === 1) this.thaw();
  }

  freeze(forMs: number): void {
    this.frozenUntilMs = Math.max(this.frozenUntilMs, this.world.nowMs + forMs);
  }

  /** As a freeze, but its timers and its elapsed time stand still too. */
  suspend(forMs: number): void {
    const untilMs = Math.max(this.suspendedUntilMs, this.world.nowMs + forMs);
    this.suspendedMs += untilMs - Math.max(this.suspendedUntilMs, this.world.nowMs);
    this.suspendedUntilMs = untilMs;
    this.freeze(forMs);
  }

  kill(closesSockets = true): void {
    if (!this.alive) return;
    this.alive = false;
    for (const listener of this.onExit) listener(closesSockets);
  }

  private afterAwake(delayMs: number, run: () => void): Cancel {
    const { suspendedMs, world } = this;
    const dueAtMs = world.nowMs + delayMs;
    let cancel = this.after(delayMs, () => {
      const leftMs = dueAtMs + this.suspendedMs - suspendedMs - world.nowMs;
      if (leftMs > 0) cancel = this.afterAwake(leftMs, run);
      else run();
    });
    return () => cancel();
  }

  private thaw(): void {
    this.world.after(this.frozenUntilMs - this.world.nowMs, () => {
      if (!this.alive) return;
      const run = this.world.nowMs >= this.frozenUntilMs ? this.backlog.shift() : undefined;
      if (this.backlog.length > 0) this.thaw();
      run?.();
    });
  }

  /** The services catch what is thrown at them and go on, so a slip in their code may show only here. */
  private log(fields: { err?: unknown }, message: string, isFault: boolean): void {
    const { err, ...rest } = fields;
    const cause = err instanceof Error ? err : undefined;
    if (isFault || cause instanceof TypeError || cause?.message.startsWith('the ledger refers to'))
      this.world.fail(`${this.name} logged "${message}": ${cause?.stack}`);
    if (this.world.trace)
      this.world.note(this.name, `${message} ${JSON.stringify(rest)} ${cause?.message ?? ''}`);
  }
}
