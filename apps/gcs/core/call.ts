import {
  assertOk,
  familyOf,
  type Checked,
  type OperationName,
  type Reply,
  type Request,
  type Result,
} from '#contracts';
import type { Cluster, Context, Decision } from '#domain/cluster';
import { sha256Hex } from '#runtime';
import { authorize, type Caller } from './access/caller.js';
import type { PendingDecision } from './ledger/decision-queue.js';
import type { Topic } from './ledger/waiters.js';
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
  /** How far the ledger was committed at this call's latest turn. */
  position = 0;
  /** Its command is committed, so it must not be started again. */
  decided = false;

  constructor(
    readonly term: Term,
    readonly caller: Caller,
    private readonly name: OperationName,
    private readonly request: Request,
    private readonly identify: (cluster: Cluster) => Caller | undefined,
  ) {}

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

  /** `look` must copy what it returns: the state moves on. */
  read<T>(look: (cluster: Cluster) => T): Promise<T> {
    return this.turn(({ cluster }) => readOnly(look(cluster)));
  }

  /** Resolves once a fenced commit has shown that this process still leads. */
  confirmLead(): Promise<void> {
    return this.read(() => undefined);
  }

  /** Reads once the state is ready, or the wait is over. */
  readWhen<T>(
    topic: Topic,
    waitMs: number | undefined,
    isReady: (cluster: Cluster) => boolean,
    look: (cluster: Cluster) => T,
  ): Promise<T> {
    const { cluster, waiters } = this.term;
    if (!waitMs || isReady(cluster)) return this.read(look);
    return new Promise((resolve, reject) => {
      const wake = (): void => void this.read(look).then(resolve, reject);
      // This is asked in the middle of other callers' commit, which its fault must not fail.
      const isOver = (): boolean => {
        try {
          return isReady(cluster);
        } catch (error) {
          reject(error as Error);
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
    this.position = reply.position;
    return reply.result as T;
  }
}
