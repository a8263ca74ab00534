import type { GpuRequest } from '#contracts';
import { matchesGpu } from '../devices/index.js';
import type { GpuKind } from './room.js';

export interface Stock extends GpuKind {
  readonly key: string;
  devices: number;
  lastMatch?: { readonly request: GpuRequest; readonly matches: boolean };
}

/** `matchesGpu`, remembered: one ranking asks it of the same few kinds thousands of times. */
export function serves(stock: Stock, request: GpuRequest): boolean {
  if (stock.lastMatch?.request !== request)
    stock.lastMatch = { request, matches: matchesGpu(stock, request) };
  return stock.lastMatch.matches;
}

/** How many GPUs of each kind the cluster has. One object stands for each kind, so kinds compare by identity. */
export class Supply {
  private readonly stocks = new Map<string, Stock>();
  /** Changes whenever the counts may have. */
  version = 0;

  add({ model, memoryBytes }: GpuKind): Stock {
    const key = `${memoryBytes} ${model.length} ${model}`;
    const stock: Stock = this.stocks.get(key) ?? { key, model, memoryBytes, devices: 0 };
    this.stocks.set(key, stock);
    stock.devices += 1;
    this.version += 1;
    return stock;
  }

  remove(stock: Stock, devices: number): void {
    stock.devices -= devices;
    this.version += 1;
    if (stock.devices === 0) this.stocks.delete(stock.key);
  }

  /** Each kind's fraction of all GPUs. */
  shares(): Map<GpuKind, number> {
    const stocks = [...this.stocks.values()];
    const total = stocks.reduce((sum, stock) => sum + stock.devices, 0);
    return new Map(stocks.map((stock) => [stock, stock.devices / total]));
  }
}
