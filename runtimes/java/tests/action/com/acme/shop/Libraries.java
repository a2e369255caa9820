package com.acme.shop;

import org.apache.commons.lang3.RandomStringUtils;
import org.apache.commons.math3.random.MersenneTwister;
import org.bson.types.ObjectId;

public final class Libraries {
    public static Object objectId() {
        return new ObjectId();
    }

    public static Object twister() {
        return new MersenneTwister().nextInt();
    }

    public static Object randomString() {
        return RandomStringUtils.secure().nextAlphabetic(8);
    }
}
