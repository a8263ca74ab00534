import {
  about,
  giveUp,
  keep,
  launchFailed,
  terminationFailed,
  type Instance,
  type Step,
} from '#domain/scaling';
import type { Journal } from './journal.js';
import type { NodeAccess } from './node-access.js';
import type { AutoscalerPorts } from './ports.js';
import { callProvider, reasonOf, type Provider } from './provider.js';

export type Action = Exclude<Step, { do: 'wait' | 'record' }>;

/** Carries out the steps that reach beyond the autoscaler, and records what came of them. */
export class Steps {
  constructor(
    private readonly ports: AutoscalerPorts,
    private readonly journal: Journal,
    private readonly access: NodeAccess,
  ) {}

  /** Throws when nothing came of it; the same step is then due again. */
  async perform(instance: Instance, action: Action): Promise<void> {
    await this.journal.commit();
    switch (action.do) {
      case 'launch':
        return this.launch(instance);
      case 'drain':
        return this.drain(instance);
      case 'dismiss':
        return this.dismiss(instance, action.reason);
      case 'terminate':
        return this.terminate(instance);
    }
  }

  private async launch(instance: Instance): Promise<void> {
    const { journal } = this;
    const { clock } = this.ports.host;
    const request = { instance: instance.id, type: instance.spec, token: await this.access.admit(instance) };
    // gcs may have taken long enough for another autoscaler to take over.
    await journal.commit();
    try {
      const answer = await this.ask(instance, (provider, abandoned) => provider.launch(request, abandoned));
      if ('refused' in answer) {
        const reason = `its provider refused: ${reasonOf(answer.refused)}`;
        journal.record('launch', [giveUp(journal.fleet, instance, 'launch', reason, clock.now())]);
      } else if (instance.providerId === undefined) {
        const data = { ...about(instance), providerId: answer.providerId };
        journal.record('launch', [{ type: 'instance.allocated', data }]);
      }
    } catch (error) {
      if (instance.state !== 'REQUESTED') return;
      journal.record('launch', [launchFailed(journal.fleet, instance, reasonOf(error), clock.now())]);
    }
  }

  private async drain(instance: Instance): Promise<void> {
    const refusal = await this.access.drain(instance);
    if (refusal === undefined) return;
    if (instance.drain?.cause !== 'idle') throw new Error(refusal);
    this.journal.record('drain', [keep(instance, refusal)]);
  }

  private async dismiss(instance: Instance, reason: string): Promise<void> {
    if (!(await this.access.dismiss(instance))) throw new Error('its node is in use');
    this.journal.record('dismiss', [{ type: 'instance.terminating', data: { ...about(instance), reason } }]);
  }

  private async terminate(instance: Instance): Promise<void> {
    const request = { instance: instance.id, type: instance.spec, providerId: instance.providerId };
    try {
      await this.ask(instance, (provider, abandoned) => provider.terminate(request, abandoned));
      this.journal.record('terminate', [{ type: 'instance.terminated', data: about(instance) }]);
    } catch (error) {
      this.journal.record('terminate', [
        terminationFailed(instance, reasonOf(error), this.ports.host.clock.now()),
      ]);
    }
  }

  private ask<T>(
    { spec }: Instance,
    call: (provider: Provider, abandoned: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const provider = this.ports.providers.get(spec.provider);
    if (!provider) throw new Error(`the provider ${spec.provider} is no longer configured`);
    return callProvider(this.ports.host.clock, provider, (abandoned) => call(provider, abandoned));
  }
}
