import type { DeviceGrant } from '#contracts';
import { fitOn, nodeAfter, type Cause, type Placement, type NodeInfo } from '../../fit/index.js';
import type { PlannedDevices } from './planned-devices.js';
import type { Want } from './wants.js';

type Asked = Pick<Want, 'demand' | 'purpose'>;

/** The scheduler's filters and device search, asked about one vacancy at a time. */
export class Fitter {
  /** How many times the filters were asked. */
  steps = 0;
  /** The devices of claims that stand seated, oldest first. */
  readonly taken: (readonly DeviceGrant[])[] = [];

  constructor(readonly devices: PlannedDevices) {}

  /** What is left of the vacancy with the demand seated in it, or why it cannot be. */
  seat(vacancy: NodeInfo, asked: Asked): NodeInfo | Cause {
    const spot = this.fit(vacancy, asked);
    if (typeof spot === 'string') return spot;
    if (spot.devices) this.take(spot.devices);
    return nodeAfter(vacancy, asked.demand, spot, asked.purpose);
  }

  refusal(vacancy: NodeInfo, asked: Asked): Cause | undefined {
    const spot = this.fit(vacancy, asked);
    return typeof spot === 'string' ? spot : undefined;
  }

  take(grants: readonly DeviceGrant[]): void {
    this.devices.take(grants);
    this.taken.push(grants);
  }

  /** Gives back the devices that were taken since `taken` had this length, and returns them. */
  releaseFrom(length: number): readonly DeviceGrant[] {
    if (this.taken.length === length) return [];
    const grants = this.taken.splice(length).flat();
    this.devices.release(grants);
    return grants;
  }

  private fit(vacancy: NodeInfo, { demand, purpose }: Asked): Placement | Cause {
    this.steps += demand.claims ? 100 : 1;
    return fitOn(vacancy, demand, { purpose, devices: demand.claims && this.devices });
  }
}
