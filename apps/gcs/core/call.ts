import {
  assertOk,
  familyOf,
  type Checked,
  type OperationName,
  type Reply,
  type Request,
  type Result,
} from '#contracts';
import { reject, type Cluster, type Context, type Decision, type Focus, type Outline } from '#domain/cluster';
import { sha256Hex } from '#runtime';
import { authorize, type Caller } from './access/caller.js';
import type { PendingDecision } from './ledger/decision-queue.js';
import type { Topic } from './ledger/waiters.js';
import type { Moment } from './past/past.js';
import { readPast } from './past/read-past.js';
import type { Term } from './term.js';

/** `job.logs` carries bytes, so the front serves it. */
export type CoreOperation = Exclude<OperationName, 'job.logs'>;

export type Handlers<Names extends OperationName> = {
  [N in Names]: (input: Checked<N>, call: Call) => Promise<Result<N>>;
};

/** A decision that yields no fact. */
function* readOnly<T>(value: T): Decision<T> {
  yield* [];
  return value;
}

/** A handler's only way to the state. Whatever it learns here is committed by the time it learns it. */
export class Call {
  /** How far the ledger was committed at this call's latest turn, or else the position of its moment. */
  position = 0;
  /** Present for a query about the past. */
  moment: Moment | undefined;
  /** Its command is committed, so it must not be started again. */
  decided = false;

  constructor(
    readonly term: Term,
    readonly caller: Caller,
    private readonly name: OperationName,
    private readonly request: Request,
    private readonly identify: (cluster: Cluster) => Caller | undefined,
  ) {}

  get nowMs(): number {
    return this.moment?.atMs ?? Math.floor(this.term.ports.host.clock.now());
  }

  async goBackTo(position: number): Promise<void> {
    await this.confirmLead();
    if (position > this.position) reject('invalid', `at: the ledger ends at position ${this.position}`);
    this.moment = await this.term.past().momentAt(position);
    this.position = position;
  }

  /** Only for a call that has a moment. */
  outline(): Promise<Outline> {
    return this.term.past().outlineAt(this.position);
  }

  /** At most once in a call, since the outcome is what the idempotency key stands for. */
  async decide<T>(decide: (context: Context) => Decision<T>): Promise<T> {
    if (familyOf(this.name) !== 'commands') return this.turn(decide);
    const { key, input } = this.request;
    const json = JSON.stringify(input ?? {});
    const details = { sizeBytes: json.length, cause: { command: this.name, key } };
    const idempotency =
      key === undefined
        ? undefined
        : { key: `${this.caller.id} ${key}`, digest: sha256Hex(this.name + json) };
    const result = await this.turn(decide, { idempotency, ...details });
    this.decided = true;
    return result;
  }

  /** Reads the present. `look` must copy what it returns: the state moves on. */
  read<T>(look: (cluster: Cluster) => T): Promise<T> {
    return this.turn(({ cluster }) => readOnly(look(cluster)));
  }

  /** Reads the state at the call's moment, or else the present. `look` may rely only on what is in the focus. */
  async readAt<T>(focus: Focus, look: (cluster: Cluster) => T): Promise<T> {
    return this.moment ? look(await readPast(this, this.moment.position, focus)) : this.read(look);
  }

  /** Resolves once a fenced commit has shown that this process still leads. */
  confirmLead(): Promise<void> {
    return this.read(() => undefined);
  }

  /** Reads once the state is ready, or the wait is over. The past is read at once, within the focus. */
  readWhen<T>(
    topic: Topic,
    waitMs: number | undefined,
    isReady: (cluster: Cluster) => boolean,
    look: (cluster: Cluster) => T,
    focus: Focus = {},
  ): Promise<T> {
    const { cluster, waiters } = this.term;
    if (this.moment || !waitMs || isReady(cluster)) return this.readAt(focus, look);
    return new Promise((resolve, fail) => {
      const wake = (): void => void this.read(look).then(resolve, fail);
      // This is asked in the middle of other callers' commit, which its fault must not fail.
      const isOver = (): boolean => {
        try {
          return isReady(cluster);
        } catch (error) {
          fail(error as Error);
          return true;
        }
      };
      waiters.add(topic, waitMs, isOver, wake);
    });
  }

  private async turn<T>(
    decide: (context: Context) => Decision<T>,
    details: Partial<PendingDecision> = {},
  ): Promise<T> {
    const { term, caller, name } = this;
    const checked = (context: Context): Decision<T> => {
      authorize(this.identify(context.cluster), name);
      return decide(context);
    };
    const reply = await new Promise<Reply>((answer) =>
      term.writer.submit({
        actor: caller.actor,
        cause: { command: name },
        urgent: caller.role === 'service',
        sizeBytes: 0,
        ...details,
        decide: checked,
        answer,
      }),
    );
    assertOk(reply);
    this.position = this.moment?.position ?? reply.position;
    return reply.result as T;
  }
}
