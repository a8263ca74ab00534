import type { Device } from '../device.js';
import { WHOLE_MILLIS } from '../usage.js';
import type { DeviceProblem, Stock } from './problem.js';
import { type Draw, Numbering, type Offer } from './search/model.js';

/** The value with its type, because the number 1 does not match the text "1". */
export function attributeOf({ driver, spec }: Device, name: string): string | undefined {
  const short = name.startsWith(`${driver}/`) ? name.slice(driver.length + 1) : name;
  const key = [name, short].find((it) => spec.attributes && Object.hasOwn(spec.attributes, it));
  const typed = Object.entries((key && spec.attributes?.[key]) ?? {}).find(
    ([, value]) => value !== undefined,
  );
  return typed?.join(':');
}

/** Turns what is left on a node into the numbered supplies of the search, and devices into offers. */
export class Supplies {
  readonly left: bigint[] = [];
  /** Numbers for `matchAttribute` constraints and their values. */
  readonly tags = new Numbering<string>();
  private readonly supplies = new Numbering<string>();
  private readonly families = new Numbering<string>();
  private readonly devices = new Numbering<Stock>();

  constructor(private readonly problem: DeviceProblem) {
    this.families.of('devices');
    for (const stock of problem.stocks) this.devices.of(stock);
  }

  /** Something that only one offer can have. */
  unit(family: string, name: string): Draw {
    return this.draw(family, `${family} ${name}`, 1n, 1n);
  }

  /** The device, or thousandths of it. */
  whole(stock: Stock, millis = WHOLE_MILLIS): Offer {
    return {
      ...this.free(stock),
      exclusive: true,
      draws: [this.millis(stock, millis), ...this.counters(stock)],
    };
  }

  /** Some of each capacity of a device that allows multiple allocations. */
  share(stock: Stock, amounts: ReadonlyMap<string, bigint>): Offer {
    const { key, gpu } = stock.device;
    const draws = [...amounts]
      .filter(([, amount]) => amount > 0n)
      .map(([name, amount]) => {
        const left = stock.capacityLeft?.get(name) ?? 0n;
        return this.draw(`capacity ${name}`, `${key} ${name}`, left, amount);
      });
    // The shorthand would take the same GPU by thousandths, and the two ways of sharing do not mix.
    const contested = gpu && this.problem.gpu && !stock.open ? [this.millis(stock, WHOLE_MILLIS)] : [];
    return { ...this.free(stock), draws, opening: [...contested, ...this.counters(stock)] };
  }

  /** Access that takes nothing. */
  free(stock: Stock): Offer {
    return { device: this.devices.of(stock), exclusive: false, draws: [], opening: [], values: [] };
  }

  private millis({ device, freeMillis }: Stock, millis: number): Draw {
    return this.draw('devices', device.key, BigInt(freeMillis), BigInt(millis));
  }

  /** Counters of one name are a family; a device that draws on several sets has a family for each. */
  private counters({ device, open }: Stock): Draw[] {
    const seen: string[] = [];
    return (open ? [] : device.draws)
      .filter(({ amount }) => amount > 0n)
      .map(({ counter, amount }) => {
        const name = counter.slice(counter.lastIndexOf('/'));
        seen.push(name);
        const family = `counter ${name} ${seen.filter((it) => it === name).length}`;
        return this.draw(family, counter, this.problem.countersLeft.get(counter) ?? 0n, amount);
      });
  }

  private draw(family: string, name: string, left: bigint, amount: bigint): Draw {
    const supply = this.supplies.of(name);
    this.left[supply] = left;
    return { supply, family: this.families.of(family), amount };
  }
}
