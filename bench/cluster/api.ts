import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type ConnectionOptions, type NatsConnection } from 'nats';
import {
  familyOf,
  subjectOf,
  type CommandName,
  type Input,
  type QueryName,
  type Reply,
  type Result,
} from '#contracts';

const ANSWER_MS = 35_000;
const RETRY_MS = 10;
const GIVE_UP_MS = 120_000;
const APPLIED_AT_ONCE = 1000;

/** The public commands and queries over NATS, as any client sends them: with a token, and a key on each command. */
export class Api {
  private keys = 0;

  private constructor(
    private readonly nats: NatsConnection,
    private readonly token: string,
  ) {}

  static async open(options: ConnectionOptions, token: string): Promise<Api> {
    return new Api(await connect({ ...options, noAsyncTraces: true }), token);
  }

  async call<N extends CommandName | QueryName>(
    name: N,
    input: Input<N>,
    answerMs = ANSWER_MS,
  ): Promise<Result<N>> {
    const key = familyOf(name) === 'commands' ? `bench-${++this.keys}` : undefined;
    const body = JSON.stringify({ token: this.token, key, input });
    for (const startMs = performance.now(); ; await sleep(RETRY_MS)) {
      const reply = await this.nats.request(subjectOf(name), body, { timeout: answerMs }).then(
        (message) => message.json<Reply<Result<N>>>(),
        (error: Error) => ({ ok: false as const, error: { message: error.message, retryable: true } }),
      );
      if (reply.ok) return reply.result;
      if (!reply.error.retryable || performance.now() - startMs > GIVE_UP_MS)
        throw new Error(`${name}: ${reply.error.message}`);
    }
  }

  /** Submits a job and waits for it to succeed. */
  async run(input: Input<'job.submit'>): Promise<void> {
    await this.wait((await this.call('job.submit', input)).job);
  }

  /** Until the job has succeeded. */
  async wait(job: string): Promise<void> {
    for (;;) {
      const { state } = await this.call('job.get', { job, waitMs: 30_000 });
      if (state === 'SUCCEEDED') return;
      if (state !== 'PENDING' && state !== 'RUNNING') throw new Error(`job ${job} is ${state}`);
    }
  }

  /** As separate jobs, in a few large requests. Gives their ids. */
  async submitAll(count: number, jobAt: (index: number) => Input<'job.submit'>): Promise<string[]> {
    const ids: string[] = [];
    while (ids.length < count) {
      const length = Math.min(APPLIED_AT_ONCE, count - ids.length);
      const objects = Array.from({ length }, (_, at) => ({
        kind: 'Job' as const,
        ...jobAt(ids.length + at),
      }));
      ids.push(...(await this.call('apply', { objects })).objects.map(({ name }) => name));
    }
    return ids;
  }

  /** Creates a group and waits until it is placed. */
  async place(input: Input<'group.create'>, createMs?: number): Promise<void> {
    await this.call('group.create', input, createMs);
    const { state } = await this.call('group.get', { group: input.name, waitMs: 30_000 });
    if (state !== 'CREATED') throw new Error(`group ${input.name} is ${state}`);
  }

  async position(): Promise<number> {
    return (await this.call('events.list', { limit: 1 })).head.position;
  }

  close(): Promise<void> {
    return this.nats.close();
  }
}

export async function inParallel(
  count: number,
  width: number,
  step: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const caller = async (): Promise<void> => {
    while (next < count) await step(next++);
  };
  await Promise.all(Array.from({ length: width }, caller));
}
