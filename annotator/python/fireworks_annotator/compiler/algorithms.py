"""Fixed LLVM code for the sums that no instruction does: the Mersenne Twister and the remainder of a wide product."""

TEXT = """
@mt.index = internal global i32 0

@mt.words = internal global [625 x i32] zeroinitializer, align 64

@mt.output = internal global [624 x i32] zeroinitializer, align 64

define internal void @mt.twist(i64 %from, i64 %to, i64 %far) nounwind alwaysinline {
start:
  br label %each
each:
  %i = phi i64 [%from, %start], [%j, %each]
  %j = add nsw i64 %i, 1
  %here = getelementptr inbounds i32, ptr @mt.words, i64 %i
  %there = getelementptr inbounds i32, ptr %here, i64 %far
  %a = load i32, ptr %here
  %b = load i32, ptr %here+4
  %c = load i32, ptr %there
  %top = and i32 %a, -2147483648
  %rest = and i32 %b, 2147483647
  %y = or i32 %top, %rest
  %half = lshr i32 %y, 1
  %odd = trunc i32 %y to i1
  %matrix = select i1 %odd, i32 u0x9908b0df, i32 0
  %mixed = xor i32 %c, %half
  %word = xor i32 %mixed, %matrix
  store i32 %word, ptr %here
  %more = icmp slt i64 %j, %to
  br i1 %more, label %each, label %done
done:
  ret void
}

define internal void @mt.temper() nounwind noinline {
start:
  br label %each
each:
  %i = phi i64 [0, %start], [%j, %each]
  %j = add nsw i64 %i, 1
  %from = getelementptr inbounds i32, ptr @mt.words, i64 %i
  %a = load i32, ptr %from
  %a1 = lshr i32 %a, 11
  %b = xor i32 %a, %a1
  %b1 = shl i32 %b, 7
  %b2 = and i32 %b1, u0x9d2c5680
  %c = xor i32 %b, %b2
  %c1 = shl i32 %c, 15
  %c2 = and i32 %c1, u0xefc60000
  %d = xor i32 %c, %c2
  %d1 = lshr i32 %d, 18
  %e = xor i32 %d, %d1
  %to = getelementptr inbounds i32, ptr @mt.output, i64 %i
  store i32 %e, ptr %to
  %more = icmp slt i64 %j, 624
  br i1 %more, label %each, label %done
done:
  ret void
}

define internal void @mt.refill() nounwind noinline {
  call void @mt.twist(i64 0, i64 227, i64 397)
  %first = load i32, ptr @mt.words
  store i32 %first, ptr @mt.words+2496
  call void @mt.twist(i64 227, i64 624, i64 -227)
  call void @mt.temper()
  ret void
}

define internal i64 @mt.next() nounwind {
start:
  %index = load i32, ptr @mt.index
  %spent = icmp uge i32 %index, 624
  br i1 %spent, label %refill, label %draw, !prof !1
refill:
  call void @mt.refill()
  br label %draw
draw:
  %at = phi i32 [%index, %start], [0, %refill]
  %cell = getelementptr inbounds i32, ptr @mt.output, i32 %at
  %word = load i32, ptr %cell
  %after = add i32 %at, 1
  store i32 %after, ptr @mt.index
  %wide = zext i32 %word to i64
  ret i64 %wide
}

define internal i64 @wide.remainder(i128 %value, i64 %modulus) nounwind noinline {
  %negative = icmp slt i128 %value, 0
  %opposite = sub i128 0, %value
  %size = select i1 %negative, i128 %opposite, i128 %value
  %divisor = call i64 @llvm.abs.i64(i64 %modulus, i1 false)
  %upper = lshr i128 %size, 64
  %high = trunc i128 %upper to i64
  %low = trunc i128 %size to i64
  %carry = urem i64 %high, %divisor
  %pair = call {i64, i64} asm "divq $4", "={ax},={dx},0,1,r,~{flags}"(i64 %low, i64 %carry, i64 %divisor)
  %rest = extractvalue {i64, i64} %pair, 1
  %minus = sub i64 0, %rest
  %result = select i1 %negative, i64 %minus, i64 %rest
  ret i64 %result
}
"""
