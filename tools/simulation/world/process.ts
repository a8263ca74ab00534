import type { Cancel, Host } from '#runtime';
import { START_MS, type World } from './world.js';

/** Where a program runs. It outlasts the processes that run there. */
export interface Address {
  readonly name: string;
  /** How far its wall clock is ahead. */
  skewMs: number;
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
  private readonly backlog: (() => void)[] = [];

  constructor(
    private readonly world: World,
    readonly address: Address,
  ) {
    const startedAtMs = world.nowMs;
    this.host = {
      clock: {
        now: () => START_MS + world.nowMs + address.skewMs,
        elapsedMs: () => world.nowMs - startedAtMs,
        after: (delayMs, run) => this.after(delayMs, run),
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

  kill(closesSockets = true): void {
    if (!this.alive) return;
    this.alive = false;
    for (const listener of this.onExit) listener(closesSockets);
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
