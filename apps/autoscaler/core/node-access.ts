import { createHmac } from 'node:crypto';
import { BerthError, type Input, type OperationName } from '#contracts';
import type { Instance } from '#domain/scaling';
import { sha256Hex, type LedgerProgress } from '#runtime';
import type { AutoscalerPorts } from './ports.js';

/** Of a spot notice, what work gets. The rest is for its worker to report before the machine goes. */
const NOTICE_SHARE = 0.95;

/** The code with which gcs refused. When it gave no verdict, this throws. */
async function refusalOf(call: Promise<unknown>): Promise<BerthError | undefined> {
  try {
    await call;
    return undefined;
  } catch (error) {
    if (!(error instanceof BerthError) || error.retryable || error.httpStatus < 404 || error.httpStatus > 409)
      throw error;
    return error;
  }
}

/** What the autoscaler asks of gcs about an instance's node. Each is safe to repeat. */
export class NodeAccess {
  constructor(
    private readonly ports: Pick<AutoscalerPorts, 'gcs' | 'host' | 'settings'>,
    private readonly progress: Pick<LedgerProgress, 'reach'>,
  ) {}

  /** Lets the node join, and returns its secret. That is derived, so that no event need hold it. */
  async admit({ id }: Instance): Promise<string> {
    const secret = createHmac('sha256', this.ports.settings.serviceToken)
      .update(`instance ${id}`)
      .digest('hex');
    await this.call('token.create', { name: id, role: 'worker', node: id, digest: sha256Hex(secret) });
    return secret;
  }

  /** Why gcs refused, if it did. */
  async drain({ id, drain }: Instance): Promise<string | undefined> {
    const deadlineAtMs = drain?.deadlineAtMs;
    const leftMs = Math.max(0, (deadlineAtMs ?? 0) - this.ports.host.clock.now());
    const how =
      deadlineAtMs === undefined
        ? ({ reason: 'idle' } as const)
        : ({ reason: 'preemption', deadline: `${Math.floor(leftMs * NOTICE_SHARE)}ms` } as const);
    return (await refusalOf(this.call('node.drain', { node: id, ...how })))?.message;
  }

  /**
   * True once the node holds no work and never can again. Only gcs can know that: a node that looked
   * dead or absent here may have joined this very moment.
   */
  async dismiss(instance: Instance): Promise<boolean> {
    const before = await this.retire(instance);
    // A machine that came after its termination has joined, as when a restore brings back its token. Nothing else drains it.
    if (before === 'in-use' && instance.state === 'TERMINATED')
      await refusalOf(this.call('node.drain', { node: instance.id }));
    if (before === 'in-use') return false;
    await refusalOf(this.call('token.revoke', { token: instance.id }));
    if (before === 'retired' || (await this.retire(instance)) !== 'in-use') return true;
    await this.admit(instance);
    return false;
  }

  private async retire({ id }: Instance): Promise<'retired' | 'unknown' | 'in-use'> {
    const refusal = await refusalOf(this.call('node.retire', { node: id }));
    if (!refusal) return 'retired';
    return refusal.code === 'unknown-node' ? 'unknown' : 'in-use';
  }

  /** Returns once the outcome can be seen in the followed ledger, so that the next step starts from it. */
  private async call<N extends OperationName>(name: N, input: Input<N>): Promise<void> {
    await this.progress.reach((await this.ports.gcs.call(name, input)).position);
  }
}
