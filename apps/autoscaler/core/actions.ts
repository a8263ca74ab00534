import { createHmac } from 'node:crypto';
import { BerthError, type Input, type OperationName } from '#contracts';
import { about, callFailed, giveUp, hasEnded, keep, type Instance, type InstanceStep } from '#domain/scaling';
import { sha256Hex, type LedgerProgress } from '#runtime';
import type { FleetWriter } from './fleet-writer.js';
import type { AutoscalerPorts } from './ports.js';
import { callProvider, reasonOf } from './provider.js';

/** Of a spot notice, what work gets. The rest is for its worker to report before the machine goes. */
const NOTICE_SHARE = 0.95;

export type InstanceAction = Exclude<InstanceStep, { do: 'wait' | 'record' | 'inquire' }>;

/** How gcs refused, if it did. When it gave no verdict, this throws. */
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

/** Carries out the steps that call gcs or a provider, and records what came of them. Each is safe to repeat. */
export class InstanceActions {
  /** When this term first asked for each termination that is under way. */
  private readonly firstAskedAtMs = new Map<string, number>();

  constructor(
    private readonly ports: AutoscalerPorts,
    private readonly writer: FleetWriter,
    private readonly view: Pick<LedgerProgress, 'reach'>,
  ) {}

  /** Throws when nothing came of it. */
  async perform(instance: Instance, action: InstanceAction): Promise<void> {
    await this.writer.commit();
    return action.do === 'dismiss' ? this.dismiss(instance, action) : this[action.do](instance);
  }

  private async launch(instance: Instance): Promise<void> {
    const { writer, ports } = this;
    const { clock } = ports.host;
    const request = { instance: instance.id, type: instance.spec, token: await this.admit(instance) };
    // gcs may have taken long enough for another autoscaler to take over.
    await writer.commit();
    try {
      const answer = await callProvider(ports, instance.spec.provider, (provider, abandoned) =>
        provider.launch(request, abandoned),
      );
      if ('refused' in answer) {
        const reason = `its provider refused: ${reasonOf(answer.refused)}`;
        writer.record('launch', [giveUp(writer.fleet, instance, 'launch', reason, clock.now())]);
      } else if (instance.providerId === undefined) {
        const data = { ...about(instance), providerId: answer.providerId };
        writer.record('launch', [{ type: 'instance.allocated', data }]);
      }
    } catch (error) {
      if (instance.state === 'REQUESTED') this.recordFailure(instance, 'launch', error);
    }
  }

  private async drain(instance: Instance): Promise<void> {
    const deadlineAtMs = instance.drain?.deadlineAtMs;
    const leftMs = Math.max(0, (deadlineAtMs ?? 0) - this.ports.host.clock.now());
    const how =
      deadlineAtMs === undefined
        ? ({ reason: 'idle' } as const)
        : ({ reason: 'preemption', deadline: `${Math.floor(leftMs * NOTICE_SHARE)}ms` } as const);
    const refusal = await refusalOf(this.call('node.drain', { node: instance.id, ...how }));
    if (!refusal) return;
    if (instance.drain?.cause !== 'idle') throw refusal;
    this.writer.record('drain', [keep(instance, refusal.message)]);
  }

  /**
   * Succeeds once the node holds no work and never can again. Only gcs can know that: a node that looked
   * dead or absent here may have joined this very moment.
   */
  private async dismiss(
    instance: Instance,
    { reason, machineGone = false }: InstanceAction & { do: 'dismiss' },
  ): Promise<void> {
    const before = await this.retire(instance, machineGone);
    if (before === 'in-use') {
      // A machine that came after its termination has joined, as when a restore brings back its token. Nothing else drains it.
      if (instance.state === 'TERMINATED') await refusalOf(this.call('node.drain', { node: instance.id }));
      throw new Error('its node is in use');
    }
    await refusalOf(this.call('token.revoke', { token: instance.id }));
    if (before === 'unknown' && (await this.retire(instance, machineGone)) === 'in-use') {
      await this.admit(instance);
      throw new Error('its node has just joined');
    }
    this.writer.record('dismiss', [{ type: 'instance.terminating', data: { ...about(instance), reason } }]);
  }

  private async terminate(instance: Instance): Promise<void> {
    const { id, spec, providerId } = instance;
    const request = { instance: id, type: spec, providerId };
    try {
      // The answer may be as old as the call.
      const askedAtMs = this.ports.host.clock.elapsedMs();
      const firstAtMs = this.firstAskedAtMs.get(id) ?? askedAtMs;
      this.firstAskedAtMs.set(id, firstAtMs);
      const ended = await callProvider(this.ports, spec.provider, async (provider, abandoned) =>
        hasEnded(
          instance,
          await provider.terminate(request, abandoned),
          provider.listLagMs,
          askedAtMs - firstAtMs,
        ),
      );
      if (!ended) return;
      this.firstAskedAtMs.delete(id);
      this.writer.record('terminate', [{ type: 'instance.terminated', data: about(instance) }]);
    } catch (error) {
      this.recordFailure(instance, 'terminate', error);
    }
  }

  private recordFailure(instance: Instance, step: 'launch' | 'terminate', error: unknown): void {
    const nowMs = this.ports.host.clock.now();
    this.writer.record(step, [callFailed(this.writer.fleet, instance, step, reasonOf(error), nowMs)]);
  }

  /** Lets the node join, and returns its secret. That is derived, so that no event need hold it. */
  private async admit({ id }: Instance): Promise<string> {
    const { serviceToken } = this.ports.settings;
    const secret = createHmac('sha256', serviceToken).update(`instance ${id}`).digest('hex');
    await this.call('token.create', { name: id, role: 'worker', node: id, digest: sha256Hex(secret) });
    return secret;
  }

  /** Without `ifEmpty` it vouches that nothing runs there, and gcs runs the node's lost tasks again at once. */
  private async retire({ id }: Instance, machineGone: boolean): Promise<'retired' | 'unknown' | 'in-use'> {
    const refusal = await refusalOf(this.call('node.retire', { node: id, ifEmpty: !machineGone }));
    if (!refusal) return 'retired';
    return refusal.code === 'unknown-node' ? 'unknown' : 'in-use';
  }

  /** Returns once the outcome can be seen in the followed ledger, so that the next step starts from it. */
  private async call<N extends OperationName>(name: N, input: Input<N>): Promise<void> {
    await this.view.reach((await this.ports.gcs.call(name, input)).position);
  }
}
